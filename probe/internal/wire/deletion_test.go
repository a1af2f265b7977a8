package wire

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDeletionInBothEncodings(t *testing.T) {
	const held = `{"deletionTimestamp":"2030-01-01T00:00:30Z","deletionGracePeriodSeconds":30,"finalizers":["example.com/a","b"],
		"managedFields":[{"manager":"nothing"},
		{"manager":"user","fieldsV1":{"f:metadata":{"f:finalizers":{".":{},"v:\"example.com/a\"":{}}},"f:spec":{}}},
		{"manager":"ours","fieldsV1":{"f:metadata":{"f:finalizers":{"v:\"example.com/a\"":{}}}}}]}`
	for metadata, want := range map[string][]Finalizer{
		held:                   {{"example.com/a", "user", true}, {"example.com/a", "ours", false}, {Name: "b"}},
		`{"finalizers":["a"]}`: nil,
		`{"deletionTimestamp":"2030-01-01T00:00:30Z"}`:            nil,
		`{"finalizers":["a"],"labels":{"deletionTimestamp":"x"}}`: nil,
	} {
		var meta metav1.ObjectMeta
		if err := json.Unmarshal([]byte(metadata), &meta); err != nil {
			t.Fatal(err)
		}
		proto, err := meta.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		for _, o := range []Object{{Raw: []byte("{}"), Metadata: []byte(metadata)}, {Metadata: proto}} {
			got := o.Deletion()
			if (got == nil) != (want == nil) {
				t.Fatalf("%s: got %+v", metadata, got)
			}
			requested := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
			if got != nil && (!slices.Equal(got.Finalizers, want) || !got.Requested.Equal(requested) || got.GracePeriod != 30*time.Second) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
	}
}
