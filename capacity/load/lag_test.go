package load

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSaysWhenTheGeneratorFallsBehind(t *testing.T) {
	for pause, behind := range map[time.Duration]bool{15 * time.Millisecond: false, 310 * time.Millisecond: true} {
		synctest.Test(t, func(t *testing.T) {
			// The generator loses the CPU after its 50th send, with the next one due in 10 ms.
			starved := Schedule{qps: 100, arrivals: func(yield func(float64) bool) {
				for at := 0.0; yield(at); at++ {
					if at == 49 {
						time.Sleep(pause)
					}
				}
			}}
			res, err := Run(t.Context(), Config{Schedule: starved, Requests: 100}, func(context.Context) error { return nil })
			require.NoError(t, err)
			assert.Zero(t, res.Held)
			assert.Equal(t, pause-10*time.Millisecond, res.Lag.Max())
			assert.Equal(t, res.Lag.Max(), res.Total.Max())
			assert.Equal(t, behind, res.FellBehind())
			if behind {
				assert.Regexp(t, `behind.* 2\d\dms.*p99`, res.String())
			}
		})
	}
}
