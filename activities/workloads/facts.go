package workloads

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// facts is what a survey has read, as plain data.
type facts struct {
	task
	memo memo
	// manifestsStored says that the rollback record has the manifests.
	manifestsStored bool
	// noTargets says that the tier names nothing, and that its selector matches nothing.
	noTargets bool
	// members are the workloads that are not skipped, in the plan's order.
	members []*member
	// supports are the other objects of the manifests that are not skipped, and hasSupports says whether there are any
	// at all.
	supports    []support
	hasSupports bool
	flights     []flight
	// irreversible is why the guards would not let a rollback undo the tier, or "".
	irreversible string
	// budgets has the disruption budgets of each namespace in which pods may have to stop.
	budgets map[string]kube.Budgets
}

// lookups are the reads that cost too much to make for everything, so the decisions ask for those that they come to
// need. They return no errors: after a read has failed, the answers mean nothing and the survey is thrown away.
type lookups interface {
	// judge asks the guards whether a pod could go now, and rejoined whether its successor is back.
	judge(pod *corev1.Pod) answer
	rejoined(successor *corev1.Pod) answer
	// selectPods returns the pods that a disruption budget covers.
	selectPods(namespace string, covered labels.Selector) []*corev1.Pod
	// effectOnSupport says what applying a supporting object's manifest would do.
	effectOnSupport(o object) changes.Effect
	// readSupport reads a supporting object live. It returns nil if there is none.
	readSupport(target changes.Target) *unstructured.Unstructured
	// endOfJob says how a Job that is gone has ended, or returns nil if nothing tells.
	endOfJob(target changes.Target, uid types.UID) *verdict
	// bindsOnFirstUse reports whether a storage class binds a claim only once a pod needs it.
	bindsOnFirstUse(class string) bool
	// supportsStillChanged fails the supporting objects that have the change although they have been restored.
	supportsStillChanged() *rollout.Failure
}

// object is a target, with its manifest if the plan has one.
type object struct {
	Target   changes.Target `json:"target"`
	Manifest plan.Document  `json:"manifest,omitempty"`
	// Generated says that the name was made for this run, from the manifest's generateName.
	Generated bool `json:"generated,omitempty"`
	// autoscaler names what scales an object whose manifest sets replicas.
	autoscaler string
}

// workloadFacts is what has been read of one workload.
type workloadFacts struct {
	object
	// rank is the workload's position in the tier.
	rank    int
	history changes.History
	// state is nil while the workload doesn't exist.
	state *apps.State
	// unsynced says which expected image the workload doesn't have. It is not read once a change has been adopted.
	unsynced string
	// effect is what the plan's edit would do. It is read only if needsDryRun says so.
	effect changes.Effect
}

// support is a supporting object: one of the manifests that is no workload.
type support struct {
	object
	history changes.History
}

// flight is a move in flight, with the history of its target.
type flight struct {
	rollout.Followed[detail]
	history changes.History
}

// memo is what a survey remembers. Its times are the Began of the plan that they are true of.
type memo struct {
	// Escaped names the workloads that the user's command has released, until the rollout has halted for that.
	Escaped []string `json:"escaped,omitempty"`
	// Stored says that the manifests are in the rollback record.
	Stored time.Time `json:"stored,omitzero"`
	// Supported says that the supporting objects have been ready.
	Supported time.Time `json:"supported,omitzero"`
	// Restored says that a rollback has seen them without the change.
	Restored time.Time `json:"restored,omitzero"`
	// Finished holds the Jobs and Pods that were seen to succeed, since they may be deleted afterwards.
	Finished []string `json:"finished,omitempty"`
}
