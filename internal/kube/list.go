package kube

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxPages ends a list whose server never stops giving continue tokens.
const maxPages = 1000

// Each lists a collection in pages, and calls take for each item. It changes query.
func Each[T any](ctx context.Context, c *Client, path string, query url.Values, pageSize int, take func(T)) error {
	type page struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []T             `json:"items"`
	}
	query.Set("limit", strconv.Itoa(pageSize))
	for range maxPages {
		reply, err := JSON[page](ctx, c, Request{Path: path, Query: query})
		if err != nil {
			return err
		}
		for _, item := range reply.Items {
			take(item)
		}
		if reply.Metadata.Continue == "" {
			return nil
		}
		query.Set("continue", reply.Metadata.Continue)
	}
	return fmt.Errorf("the list has more than %d pages", maxPages)
}
