package clusterapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// A goal says which members the tier is to replace.
type goal struct {
	undo bool
	// baseline is nil until the rollout has come to the group.
	baseline *pool.Baseline
	// joinedBefore is the pool's olderThan as a time, or zero.
	joinedBefore time.Time
	skip         []string
}

// A dueMachine is a machine that is to be replaced. Its node is nil if it has not joined.
type dueMachine struct {
	machine
	node *corev1.Node
}

func goalOf(scope pool.Scope, baseline *pool.Baseline) goal {
	g := goal{undo: scope.Request.Goal.Undo, baseline: baseline, skip: scope.Request.Skip}
	if scope.Pool.OlderThan > 0 {
		g.joinedBefore = scope.Request.Began.Add(-time.Duration(scope.Pool.OlderThan))
	}
	return g
}

// isOld reports whether a member is outdated, or past the pool's olderThan.
func (g goal) isOld(member pool.Member) bool {
	tooOld := member.Node != nil && member.Node.CreationTimestamp.Time.Before(g.joinedBefore)
	return member.Outdated || tooOld
}

// replaces reports whether a member is to go. A rollback takes only those that the rollout has brought about.
func (g goal) replaces(member pool.Member) bool {
	name := member.ID
	if member.Node != nil {
		name = member.Node.Name
	}
	switch {
	case member.Leaving, slices.Contains(g.skip, name):
		return false
	case g.undo:
		return member.Outdated && g.baseline != nil && !g.baseline.Has(member.ID)
	}
	return g.isOld(member)
}

// judge describes the deployment as seen from a goal, and returns the machines that are to go.
func (s state) judge(g goal, nodes pool.Nodes) (group pool.Group, due []dueMachine, err error) {
	group = s.group(nodes)
	switch {
	case !g.undo:
		group.WaitsFor = cmp.Or(s.topologyWait(), group.WaitsFor)
		group.Warnings = s.topologyWarnings()
	case g.baseline != nil:
		if err := s.judgeRollback(&group, g.baseline); err != nil {
			return group, nil, err
		}
	}
	mayReplace := group.Revert == "" && group.Irreversible == ""
	for i, member := range group.Members {
		// An old machine is judged by its node alone. If it were down for a readiness gate, or because Cluster API has lost
		// sight of the node, it would be taken for broken and replaced outside the budget while it serves.
		if g.isOld(member) {
			group.Members[i].Starting = false
		}
		if mayReplace && g.replaces(member) {
			due = append(due, dueMachine{machine: s.machines[i], node: member.Node})
		}
	}
	s.requireReplacements(&group, g, len(due) > 0)
	return group, due, nil
}

// requireReplacements keeps every machine for as long as Cluster API would create none in its place.
func (s state) requireReplacements(group *pool.Group, g goal, anyDue bool) {
	// With a missing template Cluster API never takes the change in, so no machine may show as outdated.
	changeIsStuck := s.deployment.unseen() && !g.undo
	matters := anyDue || changeIsStuck
	if missing := s.deployment.missingTemplate(); missing != "" && matters {
		group.Refusal = cmp.Or(group.Refusal,
			fmt.Sprintf("its %s, so a deleted machine would not be replaced; create what is missing, or correct its template (%s)",
				missing, group.Version))
	}
	if !anyDue {
		return
	}
	version := s.deployment.Spec.Template.Spec.Version
	waitsFor := cmp.Or(s.controlPlaneWait(), s.versionWait())
	skew := s.skew(version)
	switch {
	case waitsFor != "":
		for i := range group.Members {
			group.Members[i].BlockedBy = waitsFor
		}
		if group.WaitsFor == "" {
			group.Warnings = append(group.Warnings, "the rollout would now wait for "+waitsFor)
		}
	case skew != "":
		group.Refusal = cmp.Or(group.Refusal, skew+"; upgrade the control plane first, or give the template its version")
	}
}

// judgeRollback notes in the group what a rollback waits for, or why there can be none. The template is left to whoever
// changed it, which may be a GitOps tool.
func (s state) judgeRollback(group *pool.Group, baseline *pool.Baseline) error {
	all, err := rollout.Unpack[[]string](baseline.Earlier)
	if len(all) == 0 {
		return err
	}
	earlier := all[0]
	skew := s.skew(versionIn(earlier))
	switch {
	case len(all) > 1:
		group.Irreversible = "its machines were at several versions before the rollout: " + strings.Join(all, "; ")
	case skew != "":
		group.Irreversible = skew
	case s.hasTopology() && versionIn(earlier) != versionIn(group.Version):
		group.Irreversible = fmt.Sprintf("the topology of %s can't go back to version %s", s.cluster, versionIn(earlier))
	case s.hasTopology() && withoutFailureDomain(earlier) != withoutFailureDomain(group.Version):
		group.Irreversible = fmt.Sprintf("the topology of %s gives every template a new name, so the earlier one can't come back; "+
			"revert the Cluster or its class, and run the plan again", s.cluster)
	case earlier != group.Version:
		group.Revert = fmt.Sprintf("somebody to put the template of %s back to %s", group.ID, earlier)
	}
	return nil
}

func withoutFailureDomain(spelled string) string {
	rest, _, _ := strings.Cut(spelled, ", failureDomain ")
	return rest
}
