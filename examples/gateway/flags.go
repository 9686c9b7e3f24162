package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/inferlat/inferlat/capacity/admit"
	"github.com/inferlat/inferlat/slo"
)

type config struct {
	listen, debug      string
	upstream, fallback *url.URL
	simulated          bool // the upstream is
	slots              int
	capacity           float64
	tier, tierHeader   string
	timeout, grace     time.Duration
	objectives         []slo.Objective
	records            string
}

// parseFlags tells stderr what is wrong with args, if anything is.
func parseFlags(args []string, stderr io.Writer) (config, error) {
	var cfg config
	fs := flag.NewFlagSet("gateway", flag.ContinueOnError)
	fs.SetOutput(stderr)
	fs.StringVar(&cfg.listen, "listen", "127.0.0.1:8080", "the `address` for clients")
	fs.StringVar(&cfg.debug, "debug", "127.0.0.1:8081", "the `address` of the live page and /metrics, which have no authentication")
	fs.Func("upstream", "the model server's base `URL`, without /v1 (default: a simulated one)", urlFlag(&cfg.upstream))
	fs.Func("fallback", "the base `URL` of a lighter model, for P1 requests that get no slot", urlFlag(&cfg.fallback))
	fs.IntVar(&cfg.slots, "slots", 16, "how many requests the upstream gets at once")
	fs.Float64Var(&cfg.capacity, "capacity", 0, "the `QPS` that the upstream holds, to show and alert on 60%, 80% and 100% of it")
	fs.StringVar(&cfg.tier, "tier", admit.P1, "the `tier` of requests: P0, P1 or P2")
	fs.StringVar(&cfg.tierHeader, "tier-header", "", "a `header` that overrides -tier; only behind a proxy that overwrites it")
	fs.DurationVar(&cfg.timeout, "timeout", 10*time.Minute, "the longest that a request may take")
	fs.DurationVar(&cfg.grace, "grace", 30*time.Second, "how long a shutdown waits for requests under way")
	fs.StringVar(&cfg.records, "records", "", "a `file` to append each request to, as a line of JSON")
	fs.Func("objectives", "a JSON `file` of objectives (default: latency and availability)", func(path string) error {
		data, err := os.ReadFile(path)
		if err == nil {
			cfg.objectives, err = slo.ParseObjectives(data)
		}
		return err
	})
	if err := fs.Parse(args); err != nil {
		return cfg, err
	}
	err := cfg.check(fs.Args())
	if err != nil {
		fmt.Fprintln(stderr, "gateway:", err)
	}
	return cfg, err
}

func (c config) check(rest []string) error {
	switch {
	case len(rest) > 0:
		return fmt.Errorf("unexpected argument %q; name the model server with -upstream", rest[0])
	case c.slots < 1:
		return fmt.Errorf("-slots is %d, want 1 or more", c.slots)
	case c.capacity != 0 && !(c.capacity >= 0.001 && c.capacity <= 1e9):
		return fmt.Errorf("-capacity is %v, want 0.001 to 1e9 QPS", c.capacity)
	case !isTier(c.tier):
		return fmt.Errorf("-tier is %q, want P0, P1 or P2", c.tier)
	case c.timeout <= 0 || c.timeout > 24*time.Hour:
		return fmt.Errorf("-timeout is %v, want more than 0 and at most 24h", c.timeout)
	case c.grace < 0:
		return fmt.Errorf("-grace is %v, want 0 or more", c.grace)
	case c.listen == "" || c.debug == "":
		return errors.New("-listen and -debug each need an address, such as 127.0.0.1:8080")
	}
	return nil
}

func isTier(name string) bool {
	return slices.ContainsFunc(admit.DefaultTiers(), func(t admit.Tier) bool { return t.Name == name })
}

func urlFlag(dst **url.URL) func(string) error {
	return func(s string) error {
		u, err := url.Parse(s)
		if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New("want a URL such as http://127.0.0.1:8000, with no user name")
		}
		*dst = u
		return nil
	}
}
