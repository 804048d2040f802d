package canary

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// baseline is how things were before a canary was set up, and are to be after it. The rollback record is
// create-only, so it has a series of these for each Deployment, of which the last counts.
type baseline struct {
	Tier       string `json:"tier"`
	Deployment string `json:"deployment"`
	// Open is false once the canary has been put away.
	Open     bool `json:"open,omitempty"`
	Replicas int  `json:"replicas"`
	// Autoscaled says that an autoscaler had the Deployment at the start, so that zero replicas are its doing.
	Autoscaled bool `json:"autoscaled,omitempty"`
	// Basis is what the contender's share is of under an autoscaler, as it was fixed for the goal SizedFor.
	Basis    int           `json:"basis,omitempty"`
	SizedFor *rollout.Goal `json:"sizedFor,omitempty"`
	// Withdrawn is set in a closed baseline, to when its plan began, if that plan halted and may set the canary up again.
	Withdrawn time.Time `json:"withdrawn,omitzero"`

	// UID and Fingerprint are the incumbent's, by which somebody else's edit is noticed.
	UID         types.UID `json:"uid,omitempty"`
	Fingerprint string    `json:"fingerprint,omitempty"`
	// Entries is how long the Deployment's history in the ledger was.
	Entries int `json:"entries,omitempty"`

	// Services are the user's own, through which Route reaches the incumbent.
	Route    string   `json:"route,omitempty"`
	Services []string `json:"services,omitempty"`
	// Hash is the pod-template-hash of the incumbent's working pods, if it was stuck in an update of its own.
	Hash string `json:"hash,omitempty"`
	// Weights holds the weight that a Service had in a rule of the route, by the rule's position, where it had one.
	Weights map[int]int64 `json:"weights,omitempty"`
}

func (t *tier) baselines() kube.Entries[baseline] {
	return kube.EntriesOf[baseline](t.cluster.Record(t.Owner))
}

func (t *tier) baselinePrefix() string { return "canary/" + t.namespace + "/" }

// lastBaseline returns a Deployment's last baseline, and how many it has.
func (t *tier) lastBaseline(ctx context.Context, deployment string) (baseline, int, error) {
	prefix := t.baselinePrefix() + deployment + "/"
	series, err := t.baselines().List(ctx, prefix)
	return series[prefix+strconv.Itoa(len(series)-1)], len(series), err
}

// storeBaseline appends a baseline. If a late attempt has taken the position, its baseline is the one that counts.
func (s *site) storeBaseline(ctx context.Context, next baseline) (err error) {
	key := s.baselinePrefix() + s.target.Name + "/" + strconv.Itoa(s.baselineCount)
	s.base, err = s.baselines().Put(ctx, key, next)
	return err
}

// closingBaseline says that the canary has been put away. After a halt it keeps what the next one must not learn anew:
// the incumbent's template, which somebody may edit meanwhile, and its replicas before the contender inflated them.
func (s *site) closingBaseline() baseline {
	closed := baseline{Tier: s.base.Tier, Deployment: s.target.Name}
	if s.Goal.Withdraw {
		closed.Withdrawn = s.Began
		closed.Basis = s.base.Basis
		closed.UID = s.base.UID
		closed.Fingerprint = s.base.Fingerprint
		closed.Entries = s.base.Entries
	}
	return closed
}

// withdrawn reports whether this plan put the last canary away for a halt.
func (s *site) withdrawn() bool {
	return !s.base.Withdrawn.IsZero() && s.base.Withdrawn.Equal(s.Began)
}

// recorded lists the Deployments for which a tier of this name has set a canary up.
func (t *tier) recorded(ctx context.Context) ([]changes.Target, error) {
	all, err := t.baselines().List(ctx, t.baselinePrefix())
	var targets []changes.Target
	for _, base := range all {
		if base.Tier == t.Tier.Name {
			targets = append(targets, apps.Target(apps.Deployment, t.namespace, base.Deployment))
		}
	}
	slices.SortFunc(targets, func(a, b changes.Target) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(targets), err
}

// draftBaseline describes the site as it would be without a canary.
func (s *site) draftBaseline(ctx context.Context) (baseline, error) {
	if s.base.Open {
		return s.updated(s.base), nil
	}
	if s.contender != nil {
		// Another rollout made it. Once this one has the lock, that one has ended without putting it away.
		left, err := rollout.Unpack[baseline]([]byte(s.contender.Object.GetAnnotations()[baselineAnnotation]))
		if err != nil {
			return left, rollout.Fail(s.contender.Target.String(), "its annotation %s can't be read: %v", baselineAnnotation, err)
		}
		return s.updated(left), nil
	}
	base := baseline{Autoscaled: s.autoscaler != nil, Route: s.Tier.Workloads.HTTPRoute}
	if base.Route != "" {
		if err := s.findBackends(ctx, &base); err != nil {
			return base, err
		}
	}
	return s.updated(base), nil
}

// updated returns a baseline that is open, and fits the incumbent and the goal as they are now.
func (s *site) updated(base baseline) baseline {
	if !s.base.Open {
		base.UID = s.incumbent.Object.GetUID()
		base.Fingerprint = changes.Fingerprint(s.incumbent.Object)
		base.Entries = len(s.history.Entries)
		base.Hash = ""
		base.SizedFor = nil
		// A write that a halt cut short is finished in its own entry, and is this canary's.
		if s.history.Unfinished(changes.Change) || s.history.Unfinished(changes.Undo) {
			base.Entries--
		}
	}
	if s.withdrawn() {
		base.Basis = s.base.Basis
	}
	if s.needsBasis(base) {
		base.Basis = s.basisAfter(base.Basis)
		base.SizedFor = new(s.Goal)
	}
	if s.needsPin(base) {
		base.Hash = workingHash(s.incumbent)
	}
	base.Tier = s.Tier.Name
	base.Deployment = s.target.Name
	base.Open = true
	base.Replicas = max(base.Replicas, s.incumbent.Desired)
	return base
}
