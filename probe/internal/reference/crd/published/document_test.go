package published

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"time"
)

const sampleDocument = `{"openapi":"3.0.0","info":{"title":"Kubernetes CRD Swagger"},"paths":{"/a":{"get":{}}},
"components":{"schemas":{
"gadget":{"type":"object","x-kubernetes-group-version-kind":[{"group":"example.com","version":"v1","kind":"Gadget"}]},
"foreign":{"type":"string","x-kubernetes-group-version-kind":[{"group":"","version":"v1","kind":"Widget"}]},
"widget":{"type":"object","x-kubernetes-group-version-kind":[{"group":"example.com","version":"v1","kind":"Widget"}]}
},"securitySchemes":{}}}`

func TestOnlyTheWantedSchemasAreKept(t *testing.T) {
	doc, err := parseDocument(strings.NewReader(sampleDocument), "example.com", "v1", []string{"Widget"})
	if err != nil || !doc.custom || len(doc.schemas) != 1 || doc.schemas["Widget"].Type != "object" {
		t.Errorf("got %+v, %v", doc, err)
	}
}

func TestADocumentThatIsCutShortIsAnError(t *testing.T) {
	for end := range len(sampleDocument) {
		if _, err := parseDocument(strings.NewReader(sampleDocument[:end]), "example.com", "v1", []string{"Widget"}); err == nil {
			t.Fatalf("accepted %q", sampleDocument[:end])
		}
	}
}

func TestABuiltInDocumentIsNotReadPastItsTitle(t *testing.T) {
	doc, err := parseDocument(strings.NewReader(`{"info":{"title":"Kubernetes"},"paths":`), "a.b", "v1", []string{"Widget"})
	if err != nil || doc.custom {
		t.Errorf("got %+v, %v", doc, err)
	}
}

func TestModifiedIgnoresClockSkew(t *testing.T) {
	now := time.Now()
	header := http.Header{"Date": {"Mon, 01 Jan 2001 00:00:30 GMT"}, "Last-Modified": {"Mon, 01 Jan 2001 00:00:10 GMT"}}
	if age := now.Sub(modified(header, now)); age != 19*time.Second {
		t.Errorf("age %s, want 19s", age)
	}
	if !modified(nil, now).Equal(now) {
		t.Error("a document with no date is not dated now")
	}
}

func FuzzParseDocument(f *testing.F) {
	f.Add([]byte(sampleDocument))
	f.Add([]byte(`{"paths":null,"components":{"schemas":[]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, _ := parseDocument(bytes.NewReader(data), "example.com", "v1", []string{"Widget"})
		for kind := range doc.schemas {
			if kind != "Widget" {
				t.Errorf("kept %q", kind)
			}
		}
	})
}
