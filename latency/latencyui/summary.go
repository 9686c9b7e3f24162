package latencyui

// A summary is the first thing on the page: whether all is well, and if not, why.
type summary struct {
	Tone, Headline string
	Own            string // the page's own headline, if a Report's has taken its place
	Reason         string
}

// yieldTo lets a program's verdict lead. The page's own stays in sight under it.
func (s *summary) yieldTo(tone, headline string) {
	s.Own = s.Headline
	s.Tone, s.Headline = tone, headline
}
