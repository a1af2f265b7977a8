package webhook

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admission "k8s.io/api/admission/v1"

	"github.com/stalewatch/stalewatch/exporter/internal/inject"
)

func newTestAdmitter() *admitter {
	return newAdmitter(inject.Options{Image: "stalewatch:test"}, slog.New(slog.DiscardHandler))
}

func reviewOf(operation, pod string) string {
	return fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"7","namespace":"shop",
		"resource":{"resource":"pods"},"operation":%q,"object":%s}}`, operation, pod)
}

func podWith(labels, annotations string) string {
	return fmt.Sprintf(`{"metadata":{"name":"p","labels":{%s},"annotations":{%s}},
		"spec":{"futureField":{"n":12345678901234567890},"containers":[{"name":"a","futureKnob":true}]}}`, labels, annotations)
}

const optIn = `"stalewatch.io/inject":"true"`

func post(a *admitter, body string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	a.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/inject", strings.NewReader(body)))
	return recorder
}

func answerOf(t *testing.T, recorder *httptest.ResponseRecorder) *admission.AdmissionResponse {
	t.Helper()
	var answer admission.AdmissionReview
	if err := json.Unmarshal(recorder.Body.Bytes(), &answer); err != nil || answer.Response == nil || !answer.Response.Allowed {
		t.Fatalf("want the pod allowed, got %d %s", recorder.Code, recorder.Body)
	}
	return answer.Response
}

func patched(t *testing.T, pod []byte, answer *admission.AdmissionResponse) string {
	t.Helper()
	patch, err := jsonpatch.DecodePatch(answer.Patch)
	if err == nil {
		pod, err = patch.Apply(pod)
	}
	if err != nil {
		t.Fatalf("apply %s: %v", answer.Patch, err)
	}
	return string(pod)
}

func TestFieldsThatWeDoNotKnowSurvive(t *testing.T) {
	a, pod := newTestAdmitter(), podWith(optIn, `"stalewatch.io/hook":"true"`)
	answer := answerOf(t, post(a, reviewOf("CREATE", pod)))
	pod = patched(t, []byte(pod), answer)
	for _, want := range []string{`"n":12345678901234567890`, `"futureKnob":true`, `"image":"stalewatch:test"`, "STALEWATCH_HOOK_SOCKET"} {
		if !strings.Contains(pod, want) || answer.UID != "7" {
			t.Errorf("the answer for UID %q lacks %s: %s", answer.UID, want, pod)
		}
	}
	if again := answerOf(t, post(a, reviewOf("CREATE", pod))); again.Patch != nil || again.Warnings != nil {
		t.Errorf("a second review gave %s %v", again.Patch, again.Warnings)
	}
}

func TestPodsThatStayUntouched(t *testing.T) {
	for body, warning := range map[string]string{
		reviewOf("CREATE", podWith("", "")):                                                  "",
		reviewOf("CREATE", podWith(`"stalewatch.io/inject":"false"`, "")):                    "",
		reviewOf("CREATE", podWith(optIn+`,"stalewatch.io/component":"injector"`, "")):       "",
		reviewOf("UPDATE", podWith(optIn, "")):                                               "",
		reviewOf("CREATE", podWith(optIn, `"stalewatch.io/max-staleness":"\u001b[2J"`)):      "stalewatch.io/max-staleness",
		reviewOf("CREATE", podWith(optIn, `"kubernetes.io/config.mirror":"x"`)):              "static pod",
		reviewOf("CREATE", `{"spec":{"containers":[`+strings.Repeat("{},", 100_000)+`{}]}}`): "50000 values",
		reviewOf("CREATE", `{"spec":7}`):                                                     "spec cannot be of type number",
		reviewOf("CREATE", podWith(optIn, `"stalewatch.io/selector":"`+longGarbage+`"`)):     "stalewatch.io/selector",
	} {
		answer := answerOf(t, post(newTestAdmitter(), body))
		got := strings.Join(answer.Warnings, "")
		if answer.Patch != nil || !strings.Contains(got, warning) || (got == "") != (warning == "") ||
			len([]rune(got)) > maxWarning || strings.ContainsAny(got, "\x1b\n") {
			t.Errorf("%.300s: got the patch %s and the warning %q, want none and %q", body, answer.Patch, got, warning)
		}
	}
}

var longGarbage = strings.Repeat("(", 1000)

func TestNamespaceThatCannotBeReadCostsNoSidecar(t *testing.T) {
	const pod = `{"metadata":{"labels":{` + optIn + `}},"spec":{"containers":[{"name":"a","resources":{"requests":{"cpu":"150m"}}}]}}`
	for status, want := range map[int]string{http.StatusOK: `"cpu":"10m"`, http.StatusForbidden: `"cpu":"150m"`} {
		client := clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, `{"items":[]}`)
		}))
		a := newTestAdmitter()
		a.policy = (&policyReader{client: client, logger: a.logger}).read
		if patch := answerOf(t, post(a, reviewOf("CREATE", pod))).Patch; !strings.Contains(string(patch), want) {
			t.Errorf("when the API server answers %d, the patch lacks %s: %s", status, want, patch)
		}
	}
}

func TestBadRequests(t *testing.T) {
	for body, want := range map[string]int{
		"": 400, "{}": 400, strings.Repeat("[", 20000): 400, strings.Repeat(" ", maxReview+1): 413,
	} {
		if got := post(newTestAdmitter(), body).Code; got != want {
			t.Errorf("%.20q: got %d, want %d", body, got, want)
		}
	}
}

// FuzzReview checks that no review is denied, and that every patch applies and adds the sidecar.
func FuzzReview(f *testing.F) {
	f.Add(reviewOf("CREATE", podWith(optIn, `"stalewatch.io/hook":"true","stalewatch.io/memory-limit":"1.5Gi"`)))
	f.Add(reviewOf("CREATE", podWith(optIn, `"stalewatch.io/selector":"a in (b)","stalewatch.io/port":"9000"`)))
	f.Add(reviewOf("CREATE", "null"))
	f.Fuzz(func(t *testing.T, body string) {
		recorder := post(newTestAdmitter(), body)
		if recorder.Code != http.StatusOK {
			return
		}
		var asked admission.AdmissionReview
		if answer := answerOf(t, recorder); answer.Patch != nil && json.Unmarshal([]byte(body), &asked) == nil {
			// The API server sends no key twice, and JSON leaves open what that would mean.
			var once map[string]any
			if json.Unmarshal(asked.Request.Object.Raw, &once) != nil {
				return
			}
			object, _ := json.Marshal(once)
			if answer = answerOf(t, post(newTestAdmitter(), reviewOf("CREATE", string(object)))); answer.Patch == nil {
				return
			}
			if pod, err := inject.Decode[inject.Pod]([]byte(patched(t, object, answer))); err != nil || !pod.HasSidecar() {
				t.Fatalf("the patch %s gave no sidecar: %v", answer.Patch, err)
			}
		}
	})
}
