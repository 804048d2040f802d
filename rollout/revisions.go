package rollout

import (
	"hash/fnv"
	"slices"
	"strconv"

	"stagger.dev/stagger/config/plan"
)

// Revision is what one tier in one cluster is meant to run.
type Revision struct {
	Cluster string `json:"cluster"`
	Tier    string `json:"tier"`
	// Digest is the Revision of the tier's Preview.
	Digest string `json:"digest,omitempty"`
	// Pending says that there is something to roll, and Done that the tier runs the revision. An unhealthy tier may be
	// neither.
	Pending bool `json:"pending,omitempty"`
	Done    bool `json:"done,omitempty"`
}

// key leaves the cluster out: what failed in one is no better in the next.
func (r Revision) key() string { return r.Tier + "=" + r.Digest }

// Reading is the revisions of a plan's tiers, with those of a cluster next to each other.
type Reading []Revision

// Where returns the revisions that meet a condition.
func (r Reading) Where(wanted func(Revision) bool) Reading {
	return slices.DeleteFunc(slices.Clone(r), func(revision Revision) bool { return !wanted(revision) })
}

// In returns the revisions of one cluster.
func (r Reading) In(cluster string) Reading {
	return r.Where(func(revision Revision) bool { return revision.Cluster == cluster })
}

func (r Reading) byCluster() (clusters []Reading) {
	for i, revision := range r {
		if i == 0 || r[i-1].Cluster != revision.Cluster {
			clusters = append(clusters, nil)
		}
		clusters[len(clusters)-1] = append(clusters[len(clusters)-1], revision)
	}
	return clusters
}

func (r Reading) find(cluster, tier string) (Revision, bool) {
	if i := slices.IndexFunc(r, func(other Revision) bool { return other.Cluster == cluster && other.Tier == tier }); i >= 0 {
		return r[i], true
	}
	return Revision{}, false
}

// Pending reports whether any tier has something to roll.
func (r Reading) Pending() bool {
	return slices.ContainsFunc(r, func(revision Revision) bool { return revision.Pending })
}

// Done reports whether every tier runs its revision.
func (r Reading) Done() bool {
	return !slices.ContainsFunc(r, func(revision Revision) bool { return !revision.Done })
}

// Differs reports whether the reading has another revision for this one's tier.
func (r Reading) Differs(revision Revision) bool {
	own, found := r.find(revision.Cluster, revision.Tier)
	return found && own.Digest != revision.Digest
}

// News reports whether a tier has been edited, has got something to roll or has been rolled, since an earlier reading.
// A unit that merely fails or recovers is no news.
func (r Reading) News(known Reading) bool {
	return slices.ContainsFunc(r, func(now Revision) bool {
		before, found := known.find(now.Cluster, now.Tier)
		edited := !found || now.Digest != before.Digest
		becamePending := now.Pending && !before.Pending
		becameDone := now.Done && !before.Done
		return edited || becamePending || becameDone
	})
}

// Digest identifies the revisions, however far they have been rolled.
func (r Reading) Digest() string {
	var all []string
	for _, revision := range r {
		all = append(all, revision.Cluster, revision.key())
	}
	return shortDigest(all)
}

func shortDigest[T any](value T) string {
	sum := fnv.New64a()
	_, _ = sum.Write(Pack(value))
	return strconv.FormatUint(sum.Sum64(), 16)
}

// Pending reports whether a survey that knew of no move in flight found a change to roll. A unit that is merely
// unhealthy is none, and neither is an `expect` that nobody has met yet.
func (s Survey) Pending(tier plan.Tier) bool {
	outdated := slices.ContainsFunc(s.Waves, func(w Wave) bool { return w.Outdated > 0 })
	ownWorkLeft := outdated && !tier.Traits().Expects
	hasWork := len(s.Moves) > 0 || ownWorkLeft
	return !s.Done && hasWork
}

// Unsynced reports whether a tier's first survey found it waiting for the images that it expects.
func (s Survey) Unsynced(tier plan.Tier) bool {
	return tier.Traits().Expects && len(s.Moves) == 0 && s.Blocker != nil && s.Blocker.Patient
}
