package wire

import "github.com/inferlat/inferlat/internal/text"

// Name reads a string that must already be within the limits of [text.Name].
func (r *Reader) Name() string {
	s := string(r.Bytes())
	r.Require(text.IsName(s), "a name that is too long or not UTF-8")
	return s
}
