package reqlog

import (
	"strings"
	"unicode"
)

// httpOp names a request by its method and its path, as in "GET /v1/files/{id}". The target is a
// path, a URL, or a whole request line. The query and any ids are dropped, since each distinct op is a series.
func httpOp(method, target string) string {
	if words := strings.Fields(target); len(words) == 3 && strings.HasPrefix(words[2], "HTTP/") {
		method, target = words[0], words[1]
	}
	if i := strings.IndexAny(target, "?#"); i >= 0 {
		target = target[:i]
	}
	if _, rest, isURL := strings.Cut(target, "://"); isURL {
		_, path, _ := strings.Cut(rest, "/")
		target = "/" + path
	}
	segments := strings.Split(target, "/")
	for i, segment := range segments {
		if isID(segment) {
			segments[i] = "{id}"
		}
	}
	return strings.Trim(method+" "+strings.Join(segments, "/"), " -") // logs write - for what is missing
}

// isID reports whether a part of a path is a number, or has a long run of letters and digits as a
// UUID and a hash do. The name of a model, such as gemini-2.5-flash, has neither.
func isID(segment string) bool {
	const shortestRun = 12
	runs := strings.FieldsFunc(segment, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for _, run := range runs {
		if len(run) >= shortestRun && strings.ContainsFunc(run, unicode.IsDigit) {
			return true
		}
	}
	return segment != "" && strings.Trim(segment, "0123456789") == ""
}

// remarkOnMissingTTFT notes that the file has no TTFT, unless the user has mapped a column to it.
func (r *row) remarkOnMissingTTFT() {
	if !r.has(fTTFT) && !r.has(fFirstToken) {
		r.remarks.count("The file has no time of the first token, so a streamed answer is judged by its total.")
	}
}
