package kube

import (
	"net/http"
	"time"
)

// noteClock compares the API server's clock with ours.
func (c *Client) noteClock(answer *http.Response) {
	if date, err := http.ParseTime(answer.Header.Get("Date")); err == nil {
		c.clockAhead.Store(int64(time.Since(date)))
	}
}

// LocalTime converts a time that the API server wrote in an object to our own clock. Such times are cut
// to whole seconds, so it returns the latest moment that can be meant, and no age comes out too high.
func (c *Client) LocalTime(serverTime time.Time) time.Time {
	return serverTime.Add(time.Second + time.Duration(c.clockAhead.Load()))
}
