package rollout

import (
	"slices"
	"time"

	"stagger.dev/stagger/config/plan"
)

// Account is what a rollback record says of its rollout. It is enough for another installation to finish that rollout or
// to undo it. It is stored in the cluster, so its JSON must keep its form.
type Account struct {
	// Owner is the rollout as the installation that ran it last has it.
	Owner Owner `json:"owner"`
	// Ended is empty until the rollout has closed.
	Ended State `json:"ended,omitempty"`
	// Cluster is the name under which the rollout knew this cluster.
	Cluster string  `json:"cluster"`
	Outline Outline `json:"outline"`
	// Tiers are those that have stored an entry, oldest first. Those of superseded plans come before the present one's.
	Tiers []RecordedTier `json:"tiers"`
}

// Outline is where a cluster stands in a plan.
type Outline struct {
	Digest string `json:"digest"`
	// Key is the plan's idempotency key, if it has one. A record keeps only a digest of it.
	Key string `json:"key,omitempty"`
	// Step is the index of the step that adds the cluster, and MaxParallelClusters is that step's.
	Step                int `json:"step,omitempty"`
	MaxParallelClusters int `json:"maxParallelClusters,omitempty"`
	// Clusters names all clusters of the rollout.
	Clusters []string `json:"clusters,omitempty"`
	// Withheld are the tiers that the plan withholds in the cluster. They are marked before they have stored an entry.
	Withheld []plan.Tier `json:"withheld,omitempty"`
}

// RecordedTier is a tier that has changed something.
type RecordedTier struct {
	// Tier is lean, and has its variables filled in.
	Tier plan.Tier `json:"tier"`
	// Began is that of the tier's plan.
	Began time.Time `json:"began"`
	// Full says that the tier was last on its way to the plan's whole change: neither to a canary's share, nor back.
	Full bool `json:"full,omitempty"`
}

// Began is when the latest plan that changed something began.
func (a Account) Began() time.Time {
	if len(a.Tiers) == 0 {
		return time.Time{}
	}
	return a.Tiers[len(a.Tiers)-1].Began
}

// OnlyWithheld returns the tiers that the latest plan has withheld, and that have changed nothing.
func (a Account) OnlyWithheld() []plan.Tier {
	return slices.DeleteFunc(slices.Clone(a.Outline.Withheld), func(tier plan.Tier) bool {
		return slices.ContainsFunc(a.Tiers, func(t RecordedTier) bool { return t.Tier.Name == tier.Name && t.Began.Equal(a.Began()) })
	})
}

// Note adds that a tier is about to change something. The request has its variables filled in.
func (a *Account) Note(request Request, outline Outline) {
	a.Owner, a.Ended, a.Cluster = request.Owner, "", request.Cluster.Name
	if request.Goal.Undo {
		for i := range a.Tiers {
			a.Tiers[i].Full = a.Tiers[i].Full && a.Tiers[i].Tier.Name != request.Tier.Name
		}
		return
	}
	if len(outline.Clusters) == 0 {
		outline.Clusters, outline.Withheld = a.Outline.Clusters, a.Outline.Withheld
	}
	a.Outline = outline
	at := slices.IndexFunc(a.Tiers, func(t RecordedTier) bool { return t.Tier.Name == request.Tier.Name && t.Began.Equal(request.Began) })
	if at < 0 {
		at = len(a.Tiers)
		a.Tiers = append(a.Tiers, RecordedTier{Tier: request.Tier.Lean(), Began: request.Began})
	}
	a.Tiers[at].Full = !request.Goal.Partial()
}

// Ending is how a rollout closed.
type Ending struct {
	State      State     `json:"state"`
	PlanDigest string    `json:"planDigest"`
	At         time.Time `json:"at"`
	// Key is the idempotency key that the rollout has used up, if any. A record keeps only a digest of it.
	Key string `json:"key,omitempty"`
}
