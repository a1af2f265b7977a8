package main

import (
	"context"
	"fmt"
	"net/http"

	"k8s.io/client-go/rest"
)

// addWrapper gives the config another transport wrapper, after the hook's.
func addWrapper(config *rest.Config, how string) error {
	wrap := func(next http.RoundTripper) http.RoundTripper { return detachingTransport{next} }
	switch how {
	case "":
	case "wrap":
		config.Wrap(wrap)
	case "assign":
		config.WrapTransport = wrap
	default:
		return fmt.Errorf("--wrapper is %q; want wrap or assign", how)
	}
	return nil
}

// detachingTransport passes each request on under a new context, which has none of the old one's values.
type detachingTransport struct{ next http.RoundTripper }

func (t detachingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(req.Clone(context.Background()))
}
