package vitess

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// snapshot is what Kubernetes says about a Vitess cluster, measured against the goal. It is plain data.
type snapshot struct {
	// groups is sorted by shard.
	groups         []*group
	control, gates []*component
	// tabletPods is by name.
	tabletPods map[string]*corev1.Pod
	gatePods   []*corev1.Pod
	// nextMySQL has the MySQL image of each tablet pod's successor.
	nextMySQL map[string]string

	// blocker and failure stop the whole tier.
	blocker *rollout.Blocker
	failure *rollout.Failure
	// irreversible says why the change can't be taken back, as far as that is known without vtctld.
	irreversible string
	// vtctldOutage is the error of a vtctld that a rollback can't ask. Only the tablets wait for it.
	vtctldOutage error
	notes        []string

	// The rest is set only under the operator.

	// change is what must be written to the VitessCluster before anything else.
	change []write
	// generation is the VitessCluster's.
	generation int64
	hierarchy  hierarchy
	// before is set in a rollback.
	before *baseline
}

func newSnapshot() *snapshot {
	return &snapshot{tabletPods: map[string]*corev1.Pod{}, nextMySQL: map[string]string{}}
}

func (s *snapshot) sortGroups() {
	slices.SortFunc(s.groups, func(a, b *group) int { return a.name.Compare(b.name) })
}

// group returns the pods of a shard, or nil.
func (s *snapshot) group(name shard.Name) *group {
	i, found := slices.BinarySearchFunc(s.groups, name, func(g *group, name shard.Name) int { return g.name.Compare(name) })
	if !found {
		return nil
	}
	return s.groups[i]
}

func (s *snapshot) components() []*component { return slices.Concat(s.gates, s.control) }

// component returns the Deployment of a name, or nil.
func (s *snapshot) component(name string) *component {
	for _, c := range s.components() {
		if c.Target.Name == name {
			return c
		}
	}
	return nil
}

// block makes the whole tier wait, unless it waits for something already.
func (s *snapshot) block(waitsFor string) {
	if s.blocker == nil {
		s.blocker = &rollout.Blocker{WaitsFor: waitsFor}
	}
}

// blockForPeople is block with no timeout.
func (s *snapshot) blockForPeople(waitsFor string) {
	if s.blocker == nil {
		s.blocker = &rollout.Blocker{WaitsFor: waitsFor, Patient: true}
	}
}

// awaitFullRevert blocks a rollback that would give something an edit which no preflight has seen.
func (s *snapshot) awaitFullRevert(target changes.Target, diverged string) {
	s.blockForPeople(target.String() + " to be reverted in full, since " + diverged + " would not get back what it had; " +
		"to roll what is there now, run a plan with --replace")
}

// hasPendingChange reports whether a change waits for anything that Stagger rolls.
func (s *snapshot) hasPendingChange() bool {
	shardLacksIt := func(g *group) bool { return g.unopened() || g.hasOutdatedPods() }
	componentLacksIt := func(c *component) bool { return c.unopened() || c.pausedBehind() }
	return slices.ContainsFunc(s.hierarchy.keyspaces, isScheduled) ||
		slices.ContainsFunc(s.groups, shardLacksIt) ||
		slices.ContainsFunc(s.components(), componentLacksIt)
}

// opening is what hands a change to the controller of some pods, so that a new pod gets it.
type opening struct {
	writes []write
	// release is an object from which the operator withholds the change.
	release metav1.Object
}

// unopened reports whether the change has yet to be handed over.
func (o opening) unopened() bool { return len(o.writes) > 0 || o.release != nil }

// group is the tablet pods of one shard.
type group struct {
	name shard.Name
	// While the shard is unopened, each pod's Outdated says what the pod will be once the shard is open.
	pods []shard.Pod
	// opening is put off until the shard's turn, so that a pod that restarts by itself before then comes back as it was.
	opening
	// settling says what a controller has yet to do before Outdated can be trusted.
	settling string
	// undrainable says why the operator would not restart a released pod yet.
	undrainable string
}

func isOutdated(pod shard.Pod) bool { return pod.Outdated && !pod.Skipped }

func isDown(pod shard.Pod) bool { return pod.Down != "" }

func isMissing(pod shard.Pod) bool { return pod.UID == "" }

// pod finds a pod by its name. It may be one that is missing.
func (g *group) pod(name string) (shard.Pod, bool) {
	if i := slices.IndexFunc(g.pods, func(pod shard.Pod) bool { return pod.Name == name }); i >= 0 {
		return g.pods[i], true
	}
	return shard.Pod{}, false
}

func (g *group) hasOutdatedPods() bool { return slices.ContainsFunc(g.pods, isOutdated) }

func (g *group) hasWork() bool { return g.unopened() || g.settling != "" || g.hasOutdatedPods() }

// halfRolled reports whether the shard runs two versions.
func (g *group) halfRolled() bool {
	return g.hasOutdatedPods() && slices.ContainsFunc(g.pods, func(pod shard.Pod) bool { return !pod.Outdated })
}

// outdateAll marks every pod that exists as outdated.
func (g *group) outdateAll() {
	for i, pod := range g.pods {
		g.pods[i].Outdated = !isMissing(pod)
	}
}

// mayAnswer reports whether a tablet is worth asking for its status. vtctld would wait long for one whose pod is gone. One
// that is merely not Ready may be half way through a reparent.
func (g *group) mayAnswer(record shard.Record) bool {
	return slices.ContainsFunc(g.pods, func(pod shard.Pod) bool { return !pod.Hopeless && pod.IP != "" && pod.IsAt(record.Hostname) })
}
