package latencyhttp

import (
	"io"
	"net/http"

	"github.com/inferlat/inferlat/internal/watch"
)

// watchRequestBody has the watcher see the body of r, which must be a copy, as others read it.
func watchRequestBody(r *http.Request, watcher *watch.Watcher) {
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = &requestBody{r.Body, watcher}
	}
}

type requestBody struct {
	io.ReadCloser
	watcher *watch.Watcher
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.watcher.RequestBody(p[:max(n, 0)])
	return n, err
}
