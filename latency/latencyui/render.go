package latencyui

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"hash/fnv"
	"html/template"
	"io"
	"strconv"
	"strings"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// A renderer holds the parsed template, and the Content-Security-Policy that goes with it.
type renderer struct {
	template *template.Template
	policy   string // lets the page's own style and script run, and nothing else
}

func newRenderer() *renderer {
	hash := func(s string) string {
		sum := sha256.Sum256([]byte(s))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	policy := "default-src 'none'; style-src " + hash(pageCSS) + "; script-src " + hash(pageJS) + "; img-src data:; base-uri 'none'"
	return &renderer{policy: policy, template: template.Must(template.New("page").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(pageCSS) },
		"script": func() template.JS { return template.JS(pageJS) },
		"policy": func() string { return policy },
	}).Parse(strings.ReplaceAll(pageHTML, "\t", "")))}
}

func (r *renderer) write(w io.Writer, p *page) error {
	if err := r.template.Execute(w, p); err != nil {
		return fmt.Errorf("latencyui: %w", err)
	}
	return nil
}

// A frac is a position or a length, as a fraction of a drawing. It prints as an SVG percentage.
type frac float64

// fractionOf returns n / of, limited to the range from 0 to 1. It returns 0 if either is NaN or not positive.
func fractionOf[T ~int | ~int64 | ~uint64 | ~float64](n, of T) frac {
	if of > 0 && n > 0 { // which a NaN is not
		return frac(min(float64(n)/float64(of), 1))
	}
	return 0
}

func (f frac) String() string { return strconv.FormatFloat(float64(f)*100, 'f', 2, 64) + "%" }

// Tones are the CSS classes that say how worrying something is.
const (
	toneGood = "good"
	toneWarn = "warn"
	toneBad  = "bad"
	toneNone = "none"
)

// anchor returns an element id that is the same on each refresh, and holds none of the user's text.
func anchor(prefix string, parts ...string) string {
	return prefix + "-" + strconv.FormatUint(hashOf(parts...), 36)
}

func hashOf(parts ...string) uint64 {
	h := fnv.New64a()
	fmt.Fprintf(h, "%q", parts)
	return h.Sum64()
}
