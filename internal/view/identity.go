package view

// Identity says whose a subject is and where it runs, so that an alert can be routed and can name what to
// look at. It is exported as labels, which every caller sees. A field is empty where it is not known.
type Identity struct {
	Team                        string
	WorkloadNamespace, Workload string
	LeaseNamespace, Lease       string
}
