package manifest

import (
	"bytes"
	"regexp"
)

// Likely reasons for a syntax error, which the library's message does not tell and an editor hides.
var syntaxAdvice = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`(?m)^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`\x{A0}`), "replace the non-breaking space with a plain one"},
	{regexp.MustCompile(`\x{FFFD}`), "save the file as UTF-8"}, // also matches a byte that is not UTF-8
}

// SyntaxAdvice looks for a likely reason why text is not valid YAML, and returns its line and what to do.
func SyntaxAdvice(text []byte) (line int, advice string, found bool) {
	for _, s := range syntaxAdvice {
		if at := s.pattern.FindIndex(text); at != nil {
			return 1 + bytes.Count(text[:at[0]], []byte("\n")), s.advice, true
		}
	}
	return 0, "", false
}
