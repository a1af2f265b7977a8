package view

// Unreconciled is the reason of an object whose reconcile hangs or fails while no change of its own waits.
// It is listed, and never counted as divergent.
const Unreconciled Reason = "unreconciled"
