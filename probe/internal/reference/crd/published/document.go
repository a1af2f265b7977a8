package published

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/model"
)

// crdTitle is the title that the API server gives every OpenAPI document that it builds from CRDs.
const crdTitle = "Kubernetes CRD Swagger"

// maxDocument caps one group version's OpenAPI document, which is streamed and never held whole.
const maxDocument = 256 << 20

// document is what we keep of one group version's OpenAPI document.
type document struct {
	custom  bool
	schemas map[string]*model.Schema // by kind, and only those that were asked for
	// modified is when the document last changed at the latest, on our clock. It is zero if the server does not say.
	modified time.Time
	// hash is the one by which the index names this content, if the server tells it.
	hash string
}

var errEnough = errors.New("the rest of the document is not needed")

// fetchDocument reads the schemas of the given kinds. With no kinds it parses only as far as the title.
func fetchDocument(ctx context.Context, client *kube.Client, group, version string, kinds []string) (document, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	path := "/openapi/v3/apis/" + group + "/" + version
	resp, err := client.Do(ctx, kube.Request{Path: path})
	if kube.Code(err) == http.StatusNotFound {
		return document{}, nil
	}
	if err != nil {
		return document{}, fmt.Errorf("read %s: %w", path, err)
	}
	defer resp.Body.Close()
	body := io.LimitReader(resp.Body, maxDocument)
	doc, err := parseDocument(body, group, version, kinds)
	if err != nil {
		return document{}, fmt.Errorf("the reply to %s is not an OpenAPI document of at most %d MiB: %w", path, maxDocument>>20, err)
	}
	if resp.Header.Get("Last-Modified") != "" {
		doc.modified = modified(resp.Header, time.Now())
	}
	doc.hash = strings.Trim(strings.TrimPrefix(resp.Header.Get("Etag"), "W/"), `"`)
	_, _ = io.Copy(io.Discard, body) // the API server logs an error if we hang up early
	return doc, nil
}

// modified dates a change more closely than a poll can. It takes the difference of two of the
// server's own times, so a skewed clock does not matter; each is cut to a second.
func modified(header http.Header, now time.Time) time.Time {
	changed, err1 := http.ParseTime(header.Get("Last-Modified"))
	sent, err2 := http.ParseTime(header.Get("Date"))
	if err1 != nil || err2 != nil {
		return now
	}
	return now.Add(-max(sent.Sub(changed)-time.Second, 0))
}

func parseDocument(r io.Reader, group, version string, kinds []string) (document, error) {
	doc := document{schemas: map[string]*model.Schema{}}
	s := &stream{decoder: json.NewDecoder(r)}
	schema := func(string) error {
		if err := s.next(); err != nil {
			return err
		}
		gvk := gjson.GetBytes(s.value, "x-kubernetes-group-version-kind.0")
		kind := gvk.Get("kind").Str
		if gvk.Get("group").Str != group || gvk.Get("version").Str != version || !slices.Contains(kinds, kind) {
			return nil
		}
		var err error
		doc.schemas[kind], err = model.ParseSchema(s.value)
		return err
	}
	err := s.members(func(key string) error {
		switch key {
		case "info":
			if err := s.next(); err != nil {
				return err
			}
			if doc.custom = gjson.GetBytes(s.value, "title").Str == crdTitle; !doc.custom || len(kinds) == 0 {
				return errEnough
			}
			return nil
		case "paths":
			return s.members(func(string) error { return s.next() })
		case "components":
			return s.members(func(key string) error {
				if key == "schemas" {
					return s.members(schema)
				}
				return s.next()
			})
		default:
			return s.next()
		}
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return doc, err
}

// stream walks a JSON text one member at a time, so that memory follows the largest member.
type stream struct {
	decoder *json.Decoder
	value   json.RawMessage
}

func (s *stream) next() error { return s.decoder.Decode(&s.value) }

// members calls each with every key of an object; each must consume the value.
func (s *stream) members(each func(key string) error) error {
	open, err := s.decoder.Token()
	if err != nil || open == nil {
		return err
	}
	if open != json.Delim('{') {
		return errors.New("an object was expected")
	}
	for s.decoder.More() {
		token, err := s.decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if err := each(key); err != nil {
			return err
		}
	}
	_, err = s.decoder.Token()
	return err
}
