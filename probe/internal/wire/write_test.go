package wire

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

var writeTypes = []string{
	runtime.ContentTypeJSON, runtime.ContentTypeProtobuf, string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType),
}

// encodeBoth spells an object as a client would send it, by media type.
func encodeBoth(t testing.TB, kind string, object interface{ Marshal() ([]byte, error) }) map[string][]byte {
	t.Helper()
	text, textErr := json.Marshal(object)
	raw, rawErr := object.Marshal()
	envelope, envelopeErr := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: kind}, Raw: raw}).Marshal()
	if textErr != nil || rawErr != nil || envelopeErr != nil {
		t.Fatal(textErr, rawErr, envelopeErr)
	}
	return map[string][]byte{runtime.ContentTypeJSON: text, runtime.ContentTypeProtobuf: append([]byte(magic), envelope...)}
}

func TestPreconditionsOfEveryKindOfPatch(t *testing.T) {
	both := Preconditions{Version: "5", UID: "u"}
	for _, c := range []struct {
		mediaType types.PatchType
		body      string
		want      Preconditions
	}{
		{types.MergePatchType, ` { "spec": {"metadata": {"uid": "x"}}, "metadata" : { "resourceVersion": "5", "uid": "u" } }`, both},
		{types.MergePatchType, `{"spec":{"template":{"metadata":{"resourceVersion":"5"}}}}`, Preconditions{}},
		{types.StrategicMergePatchType, `{"metadata":{"annotations":{"uid":"x"},"resourceVersion":null}}`, Preconditions{}},
		{types.MergePatchType, `{"metadata":null}`, Preconditions{}},
		{types.MergePatchType, `{}`, Preconditions{}},
		{types.JSONPatchType, `[{"value":"5","op":"replace","path":"\/metadata\/resourceVersion"}]`, Preconditions{Version: "5"}},
		{types.JSONPatchType, `[{"op":"test","path":"/metadata/uid","value":"u"}]`, Preconditions{UID: "u", Tests: true}},
		{types.JSONPatchType, `[{"op":"test","path":"/spec/size","value":3}, {"op":"remove","path":"/spec"}]`, Preconditions{Tests: true}},
		{types.JSONPatchType, `[{"op":"remove","path":"/metadata/resourceVersion"}]`, Preconditions{}},
		{types.ApplyYAMLPatchType, `{"metadata":{"resourceVersion":"5","uid":"u"}}`, both},
		{types.ApplyYAMLPatchType, "---\r\n# a comment\r\nmetadata:\r\n  resourceVersion: \"5\"\r\n  uid: u\r\n", both},
		{types.ApplyYAMLPatchType, "{metadata: {resourceVersion: '5', uid: u}}", both},
	} {
		if got, err := ReadPreconditions([]byte(c.body), string(c.mediaType)); got != c.want || err != nil {
			t.Errorf("%s: got %+v, %v", c.body, got, err)
		}
	}
}

func TestAStatusIsNoObject(t *testing.T) {
	status := &metav1.Status{Status: metav1.StatusSuccess, Details: &metav1.StatusDetails{UID: "u"}}
	for mediaType, body := range encodeBoth(t, "Status", status) {
		if meta, err := ReadMeta(bytes.NewReader(body), mediaType); meta.Name != "" || err != nil {
			t.Errorf("%s: got %+v, %v", mediaType, meta, err)
		}
		if got, err := ReadStatus(body, mediaType); err != nil || got.Details.UID != "u" {
			t.Errorf("%s: got %+v, %v", mediaType, got, err)
		}
	}
}

func TestDeleteOptions(t *testing.T) {
	options := metav1.NewPreconditionDeleteOptions("u")
	options.DryRun = []string{metav1.DryRunAll}
	for mediaType, body := range encodeBoth(t, "DeleteOptions", options) {
		if got, dryRun, err := ReadDeleteOptions(body, mediaType, false); got != (Preconditions{UID: "u"}) || !dryRun || err != nil {
			t.Errorf("%s: got %+v, %t, %v", mediaType, got, dryRun, err)
		}
	}
}

// FuzzWriteRoundTrip sets the parsers against Kubernetes' own encoders, with any text as content.
func FuzzWriteRoundTrip(f *testing.F) {
	f.Add("name", "u", "5", `"metadata":{"uid":"x"}`, uint16(1), true)
	f.Add("a\\\"", "<u>", "", "\x00", uint16(20000), false)
	f.Fuzz(func(t *testing.T, name, uid, version, text string, repeat uint16, terminating bool) {
		if identity := name + " " + uid + " " + version; version == "" || len(identity) > maxField || identity != strings.ToValidUTF8(identity, "") {
			return
		}
		text = strings.Repeat(text[:min(len(text), 50)], int(repeat))
		object := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(uid), ResourceVersion: version, Annotations: map[string]string{"uid": text}},
			Data:       map[string]string{"metadata": text},
		}
		if terminating {
			object.DeletionTimestamp = new(metav1.Unix(1, 0))
		}
		for mediaType, body := range encodeBoth(t, "ConfigMap", object) {
			got, err := ReadMeta(bytes.NewReader(body), mediaType)
			if err != nil || got.Name != name || got.UID != uid || got.Version != version || got.Terminating != terminating {
				t.Fatalf("%s: got %+v, %v", mediaType, got, err)
			}
		}
	})
}

// FuzzWriteBodies checks that no input makes a parser panic, keep a long text, or quote the input.
func FuzzWriteBodies(f *testing.F) {
	for _, body := range encodeBoth(f, "ConfigMap", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "u", ResourceVersion: "5"}}) {
		f.Add(body)
	}
	for _, body := range encodeBoth(f, "DeleteOptions", metav1.NewRVDeletionPrecondition("5")) {
		f.Add(body)
	}
	f.Add([]byte(`[{"op":"test","path":"/metadata/uid","value":"u"}]`))
	f.Add([]byte("a: &a [1]\nmetadata: {uid: *a}"))
	f.Add([]byte(`{"deleteOptions":{"dryRun":["All"]}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		check := func(found Preconditions, err error) {
			if len(found.Version) > maxField || len(found.UID) > maxField {
				t.Fatalf("kept %+v", found)
			}
			if err != nil && !Unreadable(err) && err.Error() != "unexpected EOF" {
				t.Fatalf("the error may quote the input: %v", err)
			}
		}
		for _, mediaType := range writeTypes {
			check(ReadPreconditions(body, mediaType))
			_, err := ReadStatus(body, mediaType)
			check(Preconditions{}, err)
			for _, eviction := range []bool{false, true} {
				found, _, err := ReadDeleteOptions(body, mediaType, eviction)
				check(found, err)
			}
		}
	})
}
