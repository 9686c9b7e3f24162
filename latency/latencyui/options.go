package latencyui

import (
	"fmt"

	"github.com/inferlat/inferlat/slo/alert"
)

// An Option changes what [Handler] and [Write] show.
type Option func(*config)

type config struct {
	title     string
	capacity  float64
	alerts    *alert.Watcher
	report    *Report
	predictor *predictor
}

// WithTitle names the service or the run at the top of the page.
func WithTitle(title string) Option { return func(c *config) { c.title = title } }

// WithCapacity gives the requests per second that the service holds, as a load test found. The page
// then shows how much of that is used, with lines at 60%, 80% and 100%. 0 means unknown. Any other
// number outside 1e-6 to 1e9 is an error, which [Write] returns and the live page shows.
func WithCapacity(qps float64) Option { return func(c *config) { c.capacity = qps } }

// WithAlerts shows the alerts that were firing at w's last check, and those that resolved in the last
// hour. The page makes no check itself, so run [alert.Watcher.Watch]. w may be nil.
func WithAlerts(w *alert.Watcher) Option { return func(c *config) { c.alerts = w } }

// configure returns a config that is usable even if there is an error.
func configure(opts []Option) (c config, err error) {
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	if c.capacity != 0 && !(c.capacity >= 1e-6 && c.capacity <= 1e9) {
		err = fmt.Errorf("latencyui: capacity is %v, want 1e-6 to 1e9 requests a second, or 0", c.capacity)
		c.capacity = 0
	}
	return c, err
}
