package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestTheShellReadsAReplayCommandAsItWasGiven(t *testing.T) {
	const workload = `echo 'a  b' "$HOME" && ls *`
	options, _, err := parseFlags([]string{
		"./my drill", "--workload", workload, "--fault=lag", "--controller-manager", "-o", "json", "--resource", "pods", "--delay=5s",
	})
	if err != nil {
		t.Fatal(err)
	}
	words, err := exec.Command("/bin/sh", "-c", `printf '%s\n' `+options.Command).Output()
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"./my drill", "--workload", workload, "--controller-manager", "--delay", "5s"}
	if got := strings.Split(strings.TrimSpace(string(words)), "\n"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
