package rollout

// LockMode is how a cluster's disruption lock is held.
type LockMode string

// The lock modes. The empty value is not to hold it.
const (
	// Shared is for pods that Stagger evicts.
	Shared LockMode = "Shared"
	// Exclusive is for nodes.
	Exclusive LockMode = "Exclusive"
)

// Covers reports whether holding the lock in this mode is enough for a move that needs another.
func (m LockMode) Covers(needed LockMode) bool { return needed == "" || m == needed || m == Exclusive }
