// Package sleep waits for a time or for a context, whichever ends first.
package sleep

import (
	"context"
	"time"
)

// For waits for d, unless ctx ends first, and returns ctx's error.
//
// It sets no timer that is already due. Under testing/synctest those of several goroutines run at
// once on one race-detector context, which crashes Go 1.26 (go.dev/issue/78156).
func For(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
