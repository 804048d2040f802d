package drain

import (
	"fmt"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// A subject is a pod that the drain would take, with the protections that it has unless the plan overrides them.
type subject struct {
	resident
	// allowance is what its disruption budgets say, and budgeted that it has one or that they can't be read.
	allowance kube.Allowance
	budgeted  bool
	// lastTry says that its stop would fail its Job for good, or that the Job can't be read.
	lastTry bool
}

// An exposure is what one override does, and to which pods.
type exposure struct {
	override string
	// effect is followed by a list of workloads.
	effect  string
	isSet   bool
	affects func(subject) bool
}

func (p policy) exposuresOf(set plan.Overrides, now time.Time) []exposure {
	return []exposure{
		{deleteEmptyDirData, "lets these lose their emptyDir data", set.DeleteEmptyDirData, func(s subject) bool { return emptyDirOf(s.pod) != "" }},
		{deleteUnmanagedPods, "deletes these, which nothing replaces", set.DeleteUnmanagedPods, func(s subject) bool { return unmanaged(s.pod) }},
		{ignoreDisruptionBudgets, "takes these down with no budget", set.IgnoreDisruptionBudgets, func(s subject) bool { return s.budgeted }},
		{
			waitForZeroBudgets, "waits for an operator to move these from under a budget of zero", set.WaitForZeroBudgets,
			func(s subject) bool { return p.moverOf(s.pod, s.allowance, now) == byUnknownOperator },
		},
		{
			forceDeleteAfter, "may leave two copies of these running", set.ForceDeleteAfter > 0,
			func(s subject) bool { return !p.stopsFirst(s.pod, s.owner) },
		},
		{evictJobs, "may fail these for good", set.EvictJobs, func(s subject) bool { return s.lastTry }},
		{
			allowOverlap, "starts new pods of these while the old ones are stopping", set.AllowOverlap,
			func(s subject) bool { return s.owner.recreates() && !p.stopsFirst(s.pod, s.owner) },
		},
	}
}

// inspectOverrides gives one warning for each override of the tier and of each exception, with the workloads that lose a
// protection by it.
func (p policy) inspectOverrides(subjects []subject, now time.Time, preview *rollout.Preview) {
	warn := func(path string, set plan.Overrides, selects func(subject) bool) {
		for _, e := range p.exposuresOf(set, now) {
			if !e.isSet {
				continue
			}
			if exposed := listWorkloads(subjects, func(s subject) bool { return selects(s) && e.affects(s) }); exposed != "" {
				preview.Warn("%s.%s %s: %s", path, e.override, e.effect, exposed)
			}
		}
	}
	warn("drain", p.everyPod, func(subject) bool { return true })
	for _, e := range p.exceptions {
		warn(e.path, e.Overrides, func(s subject) bool { return e.selects(s.pod) })
	}
}

// listWorkloads names the first few workloads of the wanted pods, each with their number. It returns "" if there are none.
func listWorkloads(subjects []subject, wanted func(subject) bool) string {
	const named = 8
	var names []string
	pods := map[string]int{}
	for _, s := range subjects {
		if !wanted(s) {
			continue
		}
		name := "pod " + key(s.pod)
		if s.owner.exists() {
			name = s.owner.String()
		}
		if pods[name] == 0 {
			names = append(names, name)
		}
		pods[name]++
	}
	for i, name := range names {
		if pods[name] > 1 {
			names[i] = fmt.Sprintf("%s (%d pods)", name, pods[name])
		}
	}
	return rollout.Enumerate(names, named)
}
