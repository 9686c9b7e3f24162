package latency

import (
	"errors"

	"github.com/inferlat/inferlat/slo/alert"
)

// NewWatcher returns a Watcher of r's error budgets, and of the requests that r sees from now on. The
// zero Config has the presets. The caller runs it:
//
//	go watcher.Watch(ctx, deliver)
//
// A Watcher stays attached for as long as r lives, and adds a little to each request, so make one.
func (r *Recorder) NewWatcher(cfg alert.Config) (*alert.Watcher, error) {
	if r == nil {
		return nil, errors.New("latency: a nil Recorder has nothing to alert on")
	}
	if cfg.Evaluator == nil {
		cfg.Evaluator = r.evaluator
	}
	if cfg.InFlight == nil {
		cfg.InFlight = r.tracer.AllInFlight
	}
	w, err := alert.New(cfg)
	if err != nil {
		return nil, err
	}
	r.alerts.attach(w)
	return w, nil
}
