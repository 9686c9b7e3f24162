package latencyprom

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/inferlat/inferlat/internal/text"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/slo/alert"
)

// RulesConfig sets up [WriteRules]. The zero value suits a Prometheus in which each service is a
// job, and all have the same objectives.
type RulesConfig struct {
	// Prefix is that of the Collector. "" means "inferlat".
	Prefix string

	// By are the labels that tell one fleet from another; instances that agree in them are added up.
	// Nil means job, and empty means that everything is one fleet.
	By []string

	// Match limits the rules to the instances that have these labels, such as {"job": "chat"}.
	Match map[string]string

	// Burns gives the alerts of each objective, as in alert.Config. Nil means alert.DefaultBurns.
	Burns func(slo.Objective) []alert.Burn

	// Stuck are the alerts on requests that hang. Each is named after the prefix and its own Name, such as
	// inferlat_stuck_requests. Empty means none. Nil means alert.DefaultStuck, unless Burns is set or
	// there are no objectives: then it means none too.
	Stuck []alert.Stuck

	// Shares are the alerts on symptoms such as shed load. They are named as Stuck are, and nil means
	// alert.DefaultShares on the same terms.
	Shares []alert.Share
}

// WriteRules writes a Prometheus rule file that judges a fleet as an alert.Watcher judges one
// process: it records each objective's burn rates and error budget, and has an alert for each
// alert.Burn, alert.Stuck and alert.Share. Nil objectives mean slo.DefaultObjectives.
// If an argument is wrong it writes nothing.
func WriteRules(w io.Writer, objectives []slo.Objective, cfg RulesConfig) error {
	groups, err := cfg.groups(objectives)
	if err != nil {
		return err
	}
	var b strings.Builder
	b.WriteString("# Written by latencyprom.WriteRules. Change the objectives, not this file.\ngroups:\n")
	for _, g := range groups {
		g.write(&b)
	}
	if _, err := io.WriteString(w, b.String()); err != nil {
		return fmt.Errorf("latencyprom: %w", err)
	}
	return nil
}

func (c RulesConfig) groups(objectives []slo.Objective) (groups []group, err error) {
	prefix, err := Config{Prefix: c.Prefix}.prefix()
	if err != nil {
		return nil, err
	}
	names, match, err := c.labels()
	if err != nil {
		return nil, err
	}
	evaluator, err := slo.NewEvaluator(slo.Config{Objectives: objectives}) // for its defaults and checks
	if err != nil {
		return nil, err
	}
	takesPresets := c.Burns == nil && len(evaluator.Objectives()) > 0
	if c.Stuck == nil && takesPresets {
		c.Stuck = alert.DefaultStuck()
	}
	if c.Shares == nil && takesPresets {
		c.Shares = alert.DefaultShares()
	}
	prefix = strings.TrimSuffix(prefix, "_")
	by := "(" + strings.Join(append(slices.Clone(names), "objective"), ", ") + ")"
	if c.Burns == nil {
		c.Burns = alert.DefaultBurns
	}
	for _, o := range evaluator.Objectives() {
		burns := c.Burns(o)
		for i, b := range burns {
			if err := b.Validate(o); err != nil {
				return nil, err
			}
			if slices.ContainsFunc(burns[:i], func(other alert.Burn) bool { return other.Name == b.Name }) {
				return nil, fmt.Errorf("latencyprom: objective %q has two burns named %q", o.Name, b.Name)
			}
		}
		f := fleet{o, prefix, by, slices.Concat(match, []string{matcher("objective", o.Name)})}
		groups = append(groups, f.burnGroup(burns), f.budgetGroup())
	}
	whole := fleet{prefix: prefix, by: "(" + strings.Join(names, ", ") + ")", match: match}
	health, err := whole.healthGroup(c.Stuck, c.Shares)
	if len(health.rules) > 0 {
		groups = append(groups, health)
	}
	return groups, err
}

// labels returns what to add up by, and the matchers that pick the instances. Matched labels are
// kept, so that the results of two rule files stay apart.
func (c RulesConfig) labels() (names, match []string, err error) {
	if c.By == nil {
		c.By = []string{"job"}
	}
	own := []string{"objective", "exclude_queue", "window", "burn", "severity", "alertname", "alertstate"}
	names = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(c.By), maps.Keys(c.Match)))))
	for _, name := range names {
		if !isIdentifier(name) || slices.Contains(own, name) {
			return nil, nil, fmt.Errorf("latencyprom: By or Match has the label %q, want %s, and none of %s", name, identifier, strings.Join(own, ", "))
		}
		value, matched := c.Match[name]
		if !utf8.ValidString(value) {
			return nil, nil, fmt.Errorf("latencyprom: Match[%q] is %q, want valid UTF-8", name, value)
		}
		if matched {
			match = append(match, matcher(name, value))
		}
	}
	return names, match, nil
}

// burnGroup records the objective's burn rate in each window, and has an alert for each burn.
func (f fleet) burnGroup(burns []alert.Burn) group {
	g := group{name: f.prefix + " burn: " + f.Name}
	var windows []time.Duration
	for _, b := range burns {
		windows = append(windows, b.Short.Truncate(time.Millisecond), b.Long.Truncate(time.Millisecond))
	}
	slices.Sort(windows)
	for _, w := range slices.Compact(windows) {
		labels := []pair{{"objective", f.Name}, {"window", promDuration(w)}}
		g.rules = append(g.rules,
			rule{record: f.prefix + judgedRule, expr: f.judgedIncrease(w), labels: labels},
			rule{record: f.prefix + badRule, expr: f.badIncrease(w), labels: labels},
			rule{record: f.prefix + burnRateRule, expr: f.burnRate(w), labels: labels})
	}
	for _, b := range burns {
		summary := fmt.Sprintf(`SLO "%s" has a burn rate over %sx, over both %s and %s`,
			text.Printable(f.Name), text.Number(b.Factor), promDuration(b.Long), promDuration(b.Short))
		if b.Note != "" {
			summary += " (" + text.Printable(b.Note) + ")"
		}
		g.rules = append(g.rules,
			rule{record: f.prefix + incidentRule, expr: f.incident(b), labels: []pair{{"objective", f.Name}, {"burn", b.Name}}},
			rule{
				alert: f.prefix + alertName, expr: f.firing(b),
				labels: []pair{{"objective", escapeTemplate(f.Name)}, {"burn", escapeTemplate(b.Name)}, {"severity", b.Severity.String()}},
				annotations: []pair{
					{"summary", escapeTemplate(summary)},
					{"description", `The burn rate is {{ printf "%.1f" $value }}x. The objective is ` + escapeTemplate(f.String()) + "."},
				},
			})
	}
	return g
}

// budgetGroup records the error budget. That reads weeks of samples, so the rule runs seldom, and in a
// group of its own, where it cannot hold up an alert.
func (f fleet) budgetGroup() group {
	return group{name: f.prefix + " budget: " + f.Name, interval: 2 * time.Minute, rules: []rule{{
		record: f.prefix + budgetRule, expr: f.remaining(cmp.Or(f.Period, 30*24*time.Hour)), labels: []pair{{"objective", f.Name}},
	}}}
}

// escapeTemplate keeps s as text in an alert's labels and annotations, which are templates.
func escapeTemplate(s string) string { return strings.ReplaceAll(s, "{{", `{{ "{{" }}`) }

// A group is a rule group of a Prometheus rule file.
type group struct {
	name     string
	interval time.Duration // 0 leaves it to Prometheus
	rules    []rule
}

type rule struct {
	record, alert       string // the name, in exactly one of the two
	expr                string
	pending             time.Duration // how long expr must hold before an alert fires
	labels, annotations []pair
}

type pair struct{ name, value string }

// write writes YAML, whose quoted strings, like PromQL's, have Go's escapes.
func (g group) write(b *strings.Builder) {
	fmt.Fprintf(b, "  - name: %s\n", strconv.QuoteToASCII(g.name))
	if g.interval > 0 {
		fmt.Fprintf(b, "    interval: %s\n", promDuration(g.interval))
	}
	b.WriteString("    rules:\n")
	pairs := func(key string, pairs []pair) {
		fmt.Fprintf(b, "        %s:\n", key)
		for _, p := range pairs {
			fmt.Fprintf(b, "          %s: %s\n", p.name, strconv.QuoteToASCII(p.value))
		}
	}
	for _, r := range g.rules {
		if r.alert != "" {
			fmt.Fprintf(b, "      - alert: %s\n", r.alert)
		} else {
			fmt.Fprintf(b, "      - record: %s\n", r.record)
		}
		fmt.Fprintf(b, "        expr: |\n          %s\n", strings.ReplaceAll(r.expr, "\n", "\n          "))
		if r.pending > 0 {
			fmt.Fprintf(b, "        for: %s\n", promDuration(r.pending))
		}
		pairs("labels", r.labels)
		if r.annotations != nil {
			pairs("annotations", r.annotations)
		}
	}
}
