// Package alerts has no code. The folder holds the Prometheus rule files, and the tests that run
// them through promtool and compare them with the runbooks, the map of controls and the example routes.
package alerts
