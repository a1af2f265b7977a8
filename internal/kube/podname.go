package kube

import (
	"regexp"
	"strings"
)

// Generated suffixes have no vowels, so words are rarely taken for them. In order: a Deployment's
// pod, a CronJob's, a DaemonSet's or a Job's, and a StatefulSet's.
var podSuffix = regexp.MustCompile(strings.ReplaceAll(`-(X{6,10}-X{5}|\d{8,}-X{5}|X{5}|\d+)$`,
	"X", "[bcdfghjklmnpqrstvwxz2456789]"))

// WorkloadOf guesses a workload's name from that of one of its pods, so that it needs no right to
// read the pod and is known with the API server away.
func WorkloadOf(pod string) string {
	return podSuffix.ReplaceAllString(pod, "")
}

// PodOfHolder returns the pod's name within a Lease's holder. Most libraries follow it with "_" and an
// id, and cert-manager with "-external-".
func PodOfHolder(holder string) string {
	pod, _, _ := strings.Cut(holder, "_")
	pod, _, _ = strings.Cut(pod, "-external-")
	return pod
}
