package wire

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func settingsOf(o *Object) (found []string, err error) {
	err = o.EachSetting(func(s Setting) { found = append(found, fmt.Sprintf("%s.%s=%s", s.Parent, s.Key, s.Value)) })
	return found, err
}

func TestSettingsLeaveOutTheStatusAndWhatTheServerKeeps(t *testing.T) {
	const metadata = `{"name":"a","generation":2,"labels":{"tier":"web"},"annotations":{"a\/b":""}}`
	const whole = `{"kind":"Widget","metadata":` + metadata + `,"spec":{"size":1,"ports":[{"port":2}]},"rules":[1],"status":{"ready":1}}`
	asProtobuf, _ := (&metav1.ObjectMeta{Name: "a", Generation: 2, Labels: map[string]string{"tier": "web"}, Annotations: map[string]string{"a/b": ""}}).Marshal()
	for name, c := range map[string]struct {
		object Object
		want   []string
	}{
		"json": {
			Object{Raw: []byte(whole), Metadata: []byte(metadata)},
			[]string{`metadata.labels.tier="web"`, `metadata.annotations.a/b=""`, "spec.size=1", `spec.ports=[{"port":2}]`},
		},
		"protobuf": {Object{Metadata: asProtobuf}, []string{"metadata.labels.tier=web", "metadata.annotations.a/b="}},
	} {
		if got, err := settingsOf(&c.object); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		for cut := range len(c.object.Metadata) {
			short := Object{Raw: c.object.Raw, Metadata: c.object.Metadata[:cut]}
			if got, err := settingsOf(&short); err == nil && !slices.Equal(got, c.want[:len(got)]) {
				t.Errorf("%s, cut at %d: got %q", name, cut, got)
			}
		}
	}
}
