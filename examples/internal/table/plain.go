package table

import "io"

// Text returns src as the tables are read: unzipped, in UTF-8, and with no byte order mark.
func Text(src io.Reader) (io.Reader, error) { return plainText(src) }
