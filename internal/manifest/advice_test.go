package manifest

import (
	"errors"
	"strings"
	"testing"
)

func TestASyntaxErrorNamesWhatAnEditorHides(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb:\n\tc: 1\n":                       "indent with spaces, not tabs",
		"a: 1\nb:\u00a02\nc: 3\n":                  "replace the non-breaking space with a plain one",
		"a: 1\nb: 2\n```\n":                        "remove the Markdown fence",
		"a: 1\nb: 2\nc: d: e\nf: 1\ng: \"\u00a0\"": "bad",
	} {
		if err := locate(errors.New("yaml: line 3: bad"), []byte(text), 10); !strings.HasPrefix(err.Error(), "line 12:") || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%q: %v, want it to end in %q", text, err, want)
		}
	}
}
