package tap_test

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

func configMapJSON(name string, size int) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"a":%q}}`, name, strings.Repeat("x", size))
}

// It keeps the API server so busy that it must not run beside other tests.
func TestNoAnswerToHTTP1WritersIsCutShort(t *testing.T) {
	c := shared.Get(t)
	maps := c.ConfigMaps(t, c.Namespace(t))
	s := startSidecarAs(t, c.Admin)
	config := s.subject.Config()
	config.NextProtos = []string{"http/1.1"}
	client, err := rest.HTTPClientFor(config)
	rig.Check(t, err)
	put := func(name, body string) error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, s.subject.Server+pathOf(maps)+"/"+name, strings.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		resp, err := client.Do(request)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		if err == nil && (resp.ProtoMajor != 1 || resp.StatusCode != http.StatusOK || !json.Valid(answer)) {
			return fmt.Errorf("%s %s with %d bytes", resp.Proto, resp.Status, len(answer))
		}
		return err
	}
	var writers sync.WaitGroup
	for _, name := range names("writer", 8) {
		maps.Create(name)
		body := configMapJSON(name, 40_000)
		writers.Go(func() {
			for range 125 {
				if err := put(name, body); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
}

// converse sends requests one after another on one HTTP/1 connection, and describes every answer. A body
// that is announced with Expect is sent once the server has asked for it.
func converse(t *testing.T, as cluster.Access, requests []string) (answers []string) {
	config, err := rest.TLSConfigFor(as.Config())
	rig.Check(t, err)
	conn, err := tls.Dial("tcp", strings.TrimPrefix(as.Server, "https://"), config)
	rig.Check(t, err)
	defer func() { _ = conn.Close() }()
	rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	in := bufio.NewReader(conn)
	for _, request := range requests {
		method, _, _ := strings.Cut(request, " ")
		head, body, _ := strings.Cut(request, "\r\n\r\n")
		fmt.Fprintf(conn, "%s\r\nHost: kubernetes\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n\r\n", head, as.Token)
		if !strings.Contains(head, "Expect:") {
			fmt.Fprint(conn, body)
		}
		for final := false; !final; {
			resp, err := http.ReadResponse(in, &http.Request{Method: method})
			rig.Check(t, err)
			content, err := io.ReadAll(resp.Body)
			rig.Check(t, err)
			resp.Body.Close()
			resp.Header.Del("Date")
			resp.Header.Del("Audit-Id")
			answers = append(answers, fmt.Sprintln(resp.StatusCode, resp.Header, resp.TransferEncoding, resp.Close, len(content)))
			final = resp.StatusCode != http.StatusContinue
			if !final {
				fmt.Fprint(conn, body)
			}
		}
	}
	return answers
}

func TestAnHTTP1ConversationGoesAsWithoutTheTap(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	path := pathOf(c.ConfigMaps(t, c.Namespace(t)))
	s := startSidecarAs(t, c.Admin)
	object := configMapJSON("a", 10_000)
	create := "POST " + path + "?dryRun=All HTTP/1.1\r\n"
	withLength := fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(object), object)
	requests := []string{
		create + "Expect: 100-continue\r\n" + withLength,
		create + fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\nSum: 1\r\n\r\n", len(object), object),
		"HEAD /version HTTP/1.1",
		"POST /apis/absent/v1/things HTTP/1.1\r\n" + withLength, // refused unread
		"GET " + path + "?watch=true&timeoutSeconds=1 HTTP/1.1",
		"GET " + path + "/absent HTTP/1.1\r\nConnection: close",
	}
	got, want := converse(t, s.subject, requests), converse(t, c.Admin, requests)
	if !slices.Equal(got, want) || len(got) != len(requests)+1 {
		t.Errorf("through the tap:\n%s\ndirectly:\n%s", got, want)
	}
}
