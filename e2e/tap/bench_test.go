package tap_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// Each benchmark does a fixed amount of work, so run them with -benchtime=1x.

func configMaps(as cluster.Access, namespace, contentType string) typed.ConfigMapInterface {
	config := as.Config()
	config.ContentType = contentType
	return kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(namespace)
}

func quantile(values []time.Duration, q float64) time.Duration {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// BenchmarkEventLatency times the same writes to identical watchers, one of them behind the tap. What a
// second direct one seems to add is the machine's own noise.
func BenchmarkEventLatency(b *testing.B) {
	const events = 2000
	c := shared.Get(b)
	maps := c.ConfigMaps(b, c.Namespace(b))
	maps.CreateFrom("a", "{data: {a: "+strings.Repeat("x", 1000)+"}}")
	s := startSidecarAs(b, c.Admin)
	arrivals := func(as cluster.Access) <-chan time.Time {
		client := configMaps(as, maps.Namespace, runtime.ContentTypeProtobuf)
		list, err := client.List(b.Context(), metav1.ListOptions{})
		rig.Check(b, err)
		watch, err := client.Watch(b.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
		rig.Check(b, err)
		times := make(chan time.Time, events)
		go func() {
			defer close(times)
			for range watch.ResultChan() {
				times <- time.Now()
			}
		}()
		return times
	}
	direct, control, tapped := arrivals(c.Admin), arrivals(c.Admin), arrivals(s.subject)
	s.Eventually(sw.Fresh(delivered(maps)))

	var without, with, added, noise []time.Duration
	for range events {
		written := time.Now()
		maps.Update("a")
		plain, second, through := <-direct, <-control, <-tapped
		if plain.IsZero() || second.IsZero() || through.IsZero() {
			b.Fatal("a watch ended")
		}
		without, with, added = append(without, plain.Sub(written)), append(with, through.Sub(written)), append(added, through.Sub(plain))
		noise = append(noise, second.Sub(plain))
	}
	s.Eventually(sw.Fresh(delivered(maps)), sw.AtLeast("freshness_lag_seconds_count", delivered(maps), events))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(quantile(without, 0.99)), "direct-p99-ms")
	b.ReportMetric(milliseconds(quantile(with, 0.99)), "tapped-p99-ms")
	b.ReportMetric(milliseconds(quantile(added, 0.5)), "added-p50-ms")
	b.ReportMetric(milliseconds(quantile(added, 0.99)), "added-p99-ms")
	b.ReportMetric(milliseconds(quantile(noise, 0.99)), "noise-p99-ms")
}

// BenchmarkListThroughput has a typed client list the same objects with and without the tap, in turn.
func BenchmarkListThroughput(b *testing.B) {
	const objects = 4000
	c := shared.Get(b)
	namespace := c.Namespace(b)
	var creating errgroup.Group
	creating.SetLimit(16)
	for n, name := range names("map", objects) {
		creating.Go(func() error {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{}}
			for key := range 20 {
				object.Data[fmt.Sprint("setting-", key)] = fmt.Sprintf("https://service-%d.example.com/path/%d", n, n*key)
			}
			_, err := c.Kube.CoreV1().ConfigMaps(namespace).Create(b.Context(), object, metav1.CreateOptions{})
			return err
		})
	}
	rig.Check(b, creating.Wait())

	for _, roundTrip := range []time.Duration{0, 50 * time.Millisecond} {
		afar := fault.StartWire(b, c.Admin, roundTrip).For(c.Admin)
		s := startSidecarAs(b, afar)
		for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
			b.Run(fmt.Sprint(contentType[strings.LastIndexAny(contentType, "/.")+1:], "/", roundTrip), func(b *testing.B) {
				compareLists(b, configMaps(afar, namespace, contentType), configMaps(s.subject, namespace, contentType), objects)
			})
		}
	}
}

func compareLists(b *testing.B, direct, tapped typed.ConfigMapInterface, objects int) {
	const rounds = 11
	timed := func(client typed.ConfigMapInterface) time.Duration {
		time.Sleep(100 * time.Millisecond) // neither side pays for the other's parsing and garbage
		began := time.Now()
		list, err := client.List(b.Context(), metav1.ListOptions{})
		if err != nil || len(list.Items) != objects {
			b.Fatalf("the list failed or is short: %v", err)
		}
		return time.Since(began)
	}
	var without, with []time.Duration
	for range rounds {
		without = append(without, timed(direct))
		with = append(with, timed(tapped))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(objects)/quantile(without, 0.5).Seconds(), "direct-objects/s")
	b.ReportMetric(float64(objects)/quantile(with, 0.5).Seconds(), "tapped-objects/s")
	b.ReportMetric(100*quantile(without, 0.5).Seconds()/quantile(with, 0.5).Seconds(), "kept-%")
}

// BenchmarkRestartGap kills the sidecar, starts it at once, and times how long requests fail.
func BenchmarkRestartGap(b *testing.B) {
	const restarts = 10
	s := startSidecarAs(b, shared.Get(b).Admin)
	client := kubernetes.NewForConfigOrDie(s.subject.Config()).Discovery()
	var gaps []time.Duration
	for range restarts {
		killed := time.Now()
		s.Process.Restart()
		for _, err := client.ServerVersion(); err != nil; _, err = client.ServerVersion() {
			if time.Since(killed) > rig.Patience {
				b.Fatal(err)
			}
			time.Sleep(time.Millisecond)
		}
		gaps = append(gaps, time.Since(killed))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(quantile(gaps, 0.5)), "gap-p50-ms")
	b.ReportMetric(milliseconds(slices.Max(gaps)), "gap-max-ms")
}
