package rollout

import (
	"fmt"

	"stagger.dev/stagger/config/plan"
)

// RecallRequest asks what a cluster knows of earlier rollouts of a name. While another installation has one open there, the
// activity waits until that has closed or may be taken over.
type RecallRequest struct {
	ClusterRequest
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
	// Replace allows the takeover of an embedded installation that did not run in CI.
	Replace bool `json:"replace,omitempty"`
	// Known is the wait already reported. The activity returns when it waits for nothing, or for something else.
	Known string `json:"known,omitempty"`
}

// Recalled answers a RecallRequest.
type Recalled struct {
	// Unread says why the cluster could not be read, and WaitsFor what must happen first. With either, nothing else is set.
	Unread   string `json:"unread,omitempty"`
	WaitsFor string `json:"waitsFor,omitempty"`

	Identity string `json:"identity,omitempty"`
	// Keyed is how the rollout that had the idempotency key closed.
	Keyed *Ending `json:"keyed,omitempty"`
	// Account is nil if there is no record, or if it has none. Entries counts the record's entries.
	Account *Account `json:"account,omitempty"`
	Entries int      `json:"entries,omitempty"`
	// Rivals are to be taken over.
	Rivals []Rival `json:"rivals,omitempty"`
	// Barred are those that the asking installation has taken over, as far as the record remembers.
	Barred []Barred `json:"barred,omitempty"`
}

// Barred is a rollout with which an installation may not go on.
type Barred struct {
	Installation string `json:"installation"`
	ID           string `json:"id"`
}

// Is reports whether it is this owner that is barred.
func (b Barred) Is(owner Owner) bool {
	return b.Installation == owner.Installation && b.ID == owner.ID
}

// Rival is an open rollout of the same name in another installation.
type Rival struct {
	Owner Owner `json:"owner"`
	// Holds says that it has locks in the cluster.
	Holds bool `json:"holds,omitempty"`
	// Sign is the version of its sign of life, or empty if it has given none.
	Sign string `json:"sign,omitempty"`
}

// TakeOverRequest asks for the locks and the record of a name to be given to a rollout.
type TakeOverRequest struct {
	ClusterRequest
	// Rivals are those that were recalled in this cluster. If they are no longer just so, nothing is taken.
	Rivals []Rival `json:"rivals,omitempty"`
	// Lock asks for the name's lock even if no rival has it. An open record with no lock would pass for an abandoned one.
	Lock bool `json:"lock,omitempty"`
	// Ousted are the rivals of all clusters. Each is barred from this one too, in case it wakes and goes on to it.
	Ousted []Owner `json:"ousted,omitempty"`
}

// UndoRequest is a rollback that has only the clusters' records to go by.
type UndoRequest struct {
	// Clusters are the names or selectors to which it keeps. With none, it begins at the default cluster, and goes on to those
	// that the record there names.
	Clusters []string `json:"clusters,omitempty"`
	// Destination is the cluster of --context, to which it then keeps.
	Destination *plan.Destination `json:"destination,omitempty"`
	// AllClusters stands for every cluster of the settings.
	AllClusters bool    `json:"allClusters,omitempty"`
	Control     Control `json:"control"`
}

// NamesClusters reports whether the request says where to look.
func (r UndoRequest) NamesClusters() bool { return len(r.Clusters) > 0 || r.AllClusters }

// Located is where an UndoRequest looks for records.
type Located struct {
	// Loaded has only the installation's fields, or the problems.
	Loaded
	// First are the clusters to begin with, and Others those to which a record may lead.
	First  []Cluster `json:"first,omitempty"`
	Others []Cluster `json:"others,omitempty"`
}

// KeyOfAnotherPlan is the refusal of a plan whose idempotency key another plan has used.
func KeyOfAnotherPlan(name, key string) string {
	return fmt.Sprintf("%s has already run with the idempotency key %q, and with another plan: use a new key", name, key)
}

// NoRecord is the refusal of a rollback that has found nothing to go by.
func NoRecord(name string, clusters []string) string {
	return "no rollout named " + name + " that changed anything is known here, and no rollback record in " + Enumerate(clusters, 5) +
		" describes one; if it ran in another cluster, name that with --cluster"
}
