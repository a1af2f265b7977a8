package rig

import (
	"fmt"
	"io"
	"net/http"
	"time"
)

var direct = &http.Client{Transport: &http.Transport{IdleConnTimeout: 5 * time.Second}, Timeout: 30 * time.Second}

// Get fetches url, and returns the status code and the body.
func Get(url string) (int, string, error) { return fetch(direct, url) }

// Page fetches url with client, or plainly if that is nil. Any status but 200 is an error.
func Page(client *http.Client, url string) (string, error) {
	if client == nil {
		client = direct
	}
	code, body, err := fetch(client, url)
	if err == nil && code != http.StatusOK {
		err = fmt.Errorf("GET %s: %d %.500s", url, code, body)
	}
	return body, err
}

// Answers returns a check that passes when url answers 200.
func Answers(client *http.Client, url string) func() error {
	return func() error {
		_, err := Page(client, url)
		return err
	}
}

func fetch(client *http.Client, url string) (int, string, error) {
	resp, err := client.Get(url)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body), err
}
