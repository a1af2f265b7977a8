package incident

import "slices"

// Entry is one case of the scoreboard.
type Entry struct{ ID, Title string }

// Healthy reports whether the case is one on which nothing may be raised.
func (e Entry) Healthy() bool { return e.ID[0] == 'H' }

// Slow reports whether stalewatch can start its own clock only some time after the fault. It is then
// no failure to be late, but a late catch is counted apart.
func (e Entry) Slow() bool { return slices.Contains([]string{"5", "6", "8", "10"}, e.ID) }

// Catalogue lists every case, in the order of docs/incidents.md.
func Catalogue() []Entry {
	return []Entry{
		{"1", "Half-open connection"},
		{"2", "Live connection, no events"},
		{"3", "Python client hangs in a read"},
		{"4", "Watch never reopened"},
		{"5", "Relist returns older state"},
		{"6", "etcd restored from backup"},
		{"7", "Lost delete event"},
		{"8", "Delete lost for every watcher"},
		{"9", "Store ignores a delete"},
		{"10", "Undecodable object blocks the sync"},
		{"11", "Conversion webhook unreachable"},
		{"12", "Missing list or watch right"},
		{"13", "Watch stranded by a CRD edit"},
		{"14", "CRD deleted under an informer"},
		{"15", "Watched version withdrawn"},
		{"16", "Schema loosened"},
		{"17", "Blocked event handler"},
		{"18", "Informer stopped by its context"},
		{"19", "Lease abandoned"},
		{"20", "Unseen re-creation"},
		{"21", "Hung worker"},
		{"22", "Stuck deletion"},
		{"23", "Controller never started"},
		{"24", "No ready pod"},
		{"H1", "Idle resource"},
		{"H2", "Ten changes a second"},
		{"H3", "Suspended and terminating objects"},
		{"H4", "Unusual observed generations"},
		{"H5", "Standby replica"},
		{"H6", "API server restart and compaction"},
		{"H7", "Restarts and upgrades"},
		{"H8", "Harmless CRD edits"},
		{"H9", "CRD churn"},
		{"H10", "Periodic relists"},
		{"H11", "Long reconcile within its limit"},
		{"H12", "Finalizers that wait"},
		{"H13", "One broken object"},
	}
}
