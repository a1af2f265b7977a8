package inject

// MetricsPages returns the loopback URLs at which a sidecar in this pod would look for the controller's
// metrics. It returns none where injection would not look either.
func MetricsPages(pod *Pod) []string {
	s, err := readSettings(nil, pod.Metadata.Annotations)
	if err != nil || s["metrics-guess"] == "false" {
		return nil
	}
	controller, certain, err := findController(pod, s)
	if err != nil || !certain {
		return nil
	}
	return guessMetricsPages(pod, controller, defaultPort)
}
