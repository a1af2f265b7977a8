package hook

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kruntime "k8s.io/apimachinery/pkg/runtime"
)

// configMap has the shape of the real type, without the cost of compiling k8s.io/api.
type configMap struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Data              map[string]string `json:"data"`
}

func (c *configMap) DeepCopyObject() kruntime.Object { panic("an informer copies nothing") }

var shapes = map[string]func() kruntime.Object{
	"typed":        func() kruntime.Object { return &configMap{} },
	"unstructured": func() kruntime.Object { return &unstructured.Unstructured{} },
}

func decode(t testing.TB, into kruntime.Object, name, version, payload int) kruntime.Object {
	manifest := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"default","name":"settings-%d",
		"uid":"0b6f6a0e-52a1-4f6c-9d0e-%012d","resourceVersion":"%d","labels":{"app":"example","tier":"backend"}},
		"data":{"config":%q}}`, name, name, version, strings.Repeat("x", payload))
	if err := json.Unmarshal(manifest, into); err != nil {
		t.Fatal(err)
	}
	return into
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func TestSizesAreCloseToTheHeap(t *testing.T) {
	for name, shape := range shapes {
		// So many exhaust the allowance, so most sizes come from the mean.
		objects := make([]kruntime.Object, 30_000)
		before := heapInUse()
		for i := range objects {
			objects[i] = decode(t, shape(), i, i, i*7919%2000)
		}
		actual := heapInUse() - before
		s, estimate, measured := newSizer(), 0.0, 0
		for _, o := range objects {
			size, exact := s.size(o, true)
			if estimate += float64(size); exact {
				measured++
			}
		}
		t.Logf("%s: estimate is %.2f of the heap, with %d measured", name, estimate/actual, measured)
		if estimate < 0.8*actual || estimate > 1.2*actual || measured > len(objects)/2 {
			t.Errorf("%s: estimated %.0f bytes of %.0f", name, estimate, actual)
		}
	}
}

func TestSizingEndsOnACycle(t *testing.T) {
	type ring struct{ Left, Right *ring }
	r := &ring{}
	r.Left, r.Right = r, r
	s := newSizer()
	if size, _ := s.size(r, true); size <= 0 {
		t.Errorf("got %d", size)
	}
}
