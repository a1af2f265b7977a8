// Package sim plays histories of faults against the real probe in virtual time, and checks each of its
// verdicts against what the controller truly holds. Only tests import it.
//
// The probe runs whole: the relay with TLS, the tap, the shadow, the ledger, the write judge, the status
// rule and the verdicts. Everything around it is a model:
//
//	network.go                      connections in memory, between hosts that can freeze or die
//	storage.go, server.go, watch.go the API server
//	controller.go, libraries.go     the controller's process, and the client libraries of its informers
//	sidecar.go                      starts, reloads and kills the probe
//	truth.go, oracle.go             what each cache has wrong, and which verdicts that allows
//	faults.go, operator.go          what goes wrong, and the remedies that are applied
//	children.go, writers_test.go    creates and deletes, and careless and careful programs that write
//	history.go                      makes a history from a seed
package sim
