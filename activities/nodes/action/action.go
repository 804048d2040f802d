// Package action runs the node actions of the settings, for the providers that have one.
//
// Begin with Set.Find. An action is a command on the worker (command.go) or a Job on the node (job.go), and is started at most
// once for a member. A command is followed by:
//
//	run.go          its mark on the node, which every worker reads
//	ticket.go       its file on the worker, which says whether it has begun
//	supervisor.go   what waits for it when the worker stops, and takes up the tickets of a worker that has died
//	vigil.go        what notices that nobody attends to it any more
package action

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/strict"
	"stagger.dev/stagger/rollout"
)

// An Action is a node action, as one pool uses it.
type Action struct {
	config.NodeAction
	scope      pool.Scope
	supervisor *Supervisor
}

// A Set is the node actions of the settings, with the supervisor of their commands.
type Set struct {
	Actions    []config.NodeAction
	Supervisor *Supervisor
}

// A MemberID says which member a node is at present.
type MemberID func(*corev1.Node) string

// Find returns the action with a name.
func (s Set) Find(name string, scope pool.Scope) (Action, error) {
	var names []string
	for _, action := range s.Actions {
		names = append(names, action.Name)
	}
	if i := slices.Index(names, name); i >= 0 {
		return Action{NodeAction: s.Actions[i], scope: scope, supervisor: s.Supervisor}, nil
	}
	hint := "add it under nodeActions"
	if len(names) > 0 {
		hint = strict.Hint(name, names)
	}
	return Action{}, rollout.Fail("pool "+scope.Pool.Name, "the settings have no node action %q; %s", name, hint)
}

// Check lists what would keep the action from starting for a node.
func (a Action) Check(ctx context.Context, node *corev1.Node, idOf MemberID) ([]string, error) {
	if a.Job != nil {
		return a.checkJob(ctx, node, idOf(node))
	}
	if _, err := exec.LookPath(a.Command[0]); err != nil {
		return []string{fmt.Sprintf("node action %s can't run on the worker: %v", a.Name, err)}, nil
	}
	return nil, a.checkFolder()
}

// Start starts the action for the member that a node is, unless that has been done before.
func (a Action) Start(ctx context.Context, node *corev1.Node, idOf MemberID) error {
	if a.Job != nil {
		return a.createJob(ctx, node, idOf(node), metav1.CreateOptions{})
	}
	return a.runCommand(ctx, node, idOf)
}

// Observe adds to a member what shows of its action. startedFor is the ID that the member had when that was started.
func (a Action) Observe(ctx context.Context, member *pool.Member, startedFor string) error {
	if a.Job != nil {
		return a.readJob(ctx, member, startedFor)
	}
	a.noteCommand(member, startedFor, time.Now())
	return nil
}

// Cleanup removes what the action has left, and describes what has to stay.
func (a Action) Cleanup(ctx context.Context) (left []string, err error) {
	if a.Job == nil {
		return nil, nil
	}
	return a.deleteJobs(ctx)
}

// bootVariable tells an action the boot in which it was started.
const bootVariable = "STAGGER_BOOT_ID"

// environment is what an action is told about its node.
func (a Action) environment(node *corev1.Node) []corev1.EnvVar {
	request := a.scope.Request
	return []corev1.EnvVar{
		{Name: "STAGGER_CLUSTER", Value: request.Cluster.Name},
		{Name: "STAGGER_NODE", Value: node.Name},
		{Name: bootVariable, Value: node.Status.NodeInfo.BootID},
		{Name: "STAGGER_PROVIDER_ID", Value: node.Spec.ProviderID},
		{Name: "STAGGER_ZONE", Value: node.Labels[cmp.Or(request.Tier.NodePools.ZoneLabel, plan.DefaultZoneLabel)]},
	}
}

// killedByReboot reports whether an exit code may come from the very reboot that the action asked for: a signal, or
// the 255 with which ssh reports a lost connection.
func killedByReboot(code int) bool { return code < 0 || code > 128 }
