package drain

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// Inspect adds to a preview each pod of the nodes that could never be evicted, and what else their drain should know.
func (d *Drain) Inspect(ctx context.Context, nodes []string, preview *rollout.Preview) error {
	if err := d.inspectSelectors(ctx, preview); err != nil {
		return err
	}
	subjects, err := d.subjectsOn(ctx, nodes, preview)
	if err != nil {
		return err
	}
	missing, err := d.cluster.Missing(ctx, d.policy.needsOf(subjects)...)
	if err != nil {
		return err
	}
	preview.Problems = append(preview.Problems, missing...)
	now := time.Now()
	var stops []guard.Stop
	for _, s := range subjects {
		stops = append(stops, d.stop(s.pod))
		d.policy.inspectEviction(s.pod, d.admission.allowance(s.pod), now, preview)
		d.policy.inspectSuccessor(s.resident, preview)
		if err := d.inspectPrimary(ctx, s.resident, preview); err != nil {
			return err
		}
	}
	d.policy.inspectRecreates(subjects, preview)
	d.policy.inspectOverrides(subjects, now, preview)
	return d.guards.Preflight(ctx, stops, preview)
}

// inspectSelectors warns of each selector that matches no pod, since it is probably misspelt.
func (d *Drain) inspectSelectors(ctx context.Context, preview *rollout.Preview) error {
	pods, err := d.cluster.Pods("").List(ctx)
	if err != nil {
		return err
	}
	if selector := d.request.Tier.NodePools.Drain.StopFirst; selector != "" && !slices.ContainsFunc(pods, d.policy.selectsToStopFirst) {
		preview.Warn("drain.stopFirst: the selector %q matches no pod in the cluster", selector)
	}
	for _, e := range d.policy.exceptions {
		if !slices.ContainsFunc(pods, e.selects) {
			preview.Warn("%s matches no pod in the cluster; check its selector and its namespace", e.path)
		}
	}
	return nil
}

// subjectsOn reads the pods that the drain would stop, and warns of those that it would only wait for.
func (d *Drain) subjectsOn(ctx context.Context, nodes []string, preview *rollout.Preview) (subjects []subject, err error) {
	for _, node := range nodes {
		residents, err := d.evictableOn(ctx, node)
		if err != nil {
			return nil, err
		}
		for _, r := range residents {
			switch {
			case terminating(r.pod):
			case r.wish == toComplete:
				preview.Warn("a drain would now wait for %s", waitForCompletion(r.pod))
			default:
				subjects = append(subjects, subject{resident: r})
			}
		}
	}
	if err := d.readBudgetsOf(ctx, subjects); err != nil {
		return nil, err
	}
	return subjects, d.readJobsOf(ctx, subjects)
}

// readBudgetsOf notes each pod's disruption budgets. A plan that ignores them all needs no right to read them.
func (d *Drain) readBudgetsOf(ctx context.Context, subjects []subject) (err error) {
	budgets, readable := d.admission.budgets, true
	if d.policy.everyPod.IgnoreDisruptionBudgets {
		if readable, err = d.has(ctx, needBudgets); readable {
			budgets, err = d.cluster.Budgets(ctx, "")
		}
	}
	for i := range subjects {
		s := &subjects[i]
		s.allowance = budgets.For(s.pod)
		s.budgeted = len(s.allowance.Covering) > 0 || !readable
	}
	return err
}

// readJobsOf notes which Jobs evictJobs would fail. A plan that evicts them all needs no right to read them.
func (d *Drain) readJobsOf(ctx context.Context, subjects []subject) error {
	exposed := func(s subject) bool { return jobOf(s.pod) != nil && d.policy.allows(s.pod).EvictJobs }
	if !slices.ContainsFunc(subjects, exposed) {
		return nil
	}
	readable, err := d.has(ctx, needJobs)
	if err != nil {
		return err
	}
	for i, s := range subjects {
		subjects[i].lastTry = exposed(s)
		if !exposed(s) || !readable {
			continue
		}
		ruling, err := d.jobs.judge(ctx, s.pod, d.jobs.cachedJob)
		if err != nil {
			return err
		}
		// A Job with retries is exposed too, if it has fewer than pods to evict.
		tooFew := func(retries rollout.Claim) bool { return retries.Limit < countOwnedBy(subjects, s.owner) }
		subjects[i].lastTry = ruling.WaitsFor != "" || slices.ContainsFunc(ruling.Claims, tooFew)
	}
	return nil
}

func countOwnedBy(subjects []subject, o owner) (count int) {
	for i := range subjects {
		if subjects[i].owner.uid == o.uid {
			count++
		}
	}
	return count
}

// has reports whether the cluster's user has a permission.
func (d *Drain) has(ctx context.Context, need kube.Need) (bool, error) {
	missing, err := d.cluster.Missing(ctx, need)
	return len(missing) == 0 && err == nil, err
}

// inspectEviction refuses a pod that the plan or its disruption budgets would never let go, and warns of a budget that
// broken pods have used up.
func (p policy) inspectEviction(pod *corev1.Pod, allowance kube.Allowance, now time.Time, preview *rollout.Preview) {
	if obstacle := p.obstacle(pod); obstacle != nil {
		preview.Refuse("%s", obstacle.Error())
	}
	switch {
	case allowance.UsedUp != "":
		preview.Warn("%s; mend or remove them, or %s", allowance.UsedUp, adviseBudgetPolicy(pod, now))
	case allowance.Never == "":
	case !allowance.Zero():
		preview.Refuse("%s; narrow or remove one of them", allowance.Never)
	case p.moverOf(pod, allowance, now) == byEviction:
		preview.Refuse("%s; loosen it, or %s, or give that entry %s instead if an operator moves the pod",
			allowance.Never, adviseException(pod, ignoreDisruptionBudgets), waitForZeroBudgets)
	}
}

// adviseBudgetPolicy says how a pod can get past a budget that is used up. The budget's own policy helps only a broken one.
func adviseBudgetPolicy(pod *corev1.Pod, now time.Time) string {
	advice := adviseException(pod, ignoreDisruptionBudgets)
	if kube.Judge(pod, 0, now).Serving {
		return advice
	}
	return "give the budget unhealthyPodEvictionPolicy: AlwaysAllow, or " + advice
}

// inspectPrimary refuses a primary of CloudNativePG that has no replica to switch over to.
func (d *Drain) inspectPrimary(ctx context.Context, r resident, preview *rollout.Preview) error {
	if d.policy.moverOf(r.pod, d.admission.allowance(r.pod), time.Now()) != byCloudNativePG {
		return nil
	}
	instances, err := r.owner.pods(ctx, d.cluster)
	if err != nil || len(instances) > 1 {
		return err
	}
	report := preview.Refuse
	if d.policy.allows(r.pod).WaitForZeroBudgets {
		report = preview.Warn
	}
	report("pod %s is the only instance of its CloudNativePG cluster, so no switchover can free it of its disruption budget; "+
		"add an instance, or accept the downtime: set the cluster's enablePDB to false, or %s",
		key(r.pod), adviseException(r.pod, ignoreDisruptionBudgets))
	return nil
}

// inspectSuccessor warns if a pod's successor may come back to the node, or run beside the pod where it should not.
func (p policy) inspectSuccessor(r resident, preview *rollout.Preview) {
	if !r.owner.exists() {
		return
	}
	if r.clings() {
		preview.Warn("a cordon doesn't keep the pods of %s off a node; one that comes back after its eviction goes down with the node", r.owner)
	}
	stopsFirst := p.stopsFirst(r.pod, r.owner)
	switch {
	case r.owner.deployment == nil:
	case stopsFirst && managerOf(r.owner) != "":
		preview.Warn("%s manages %s; if it puts spec.replicas back while the pod is stopping, the new pod starts beside the old one",
			managerOf(r.owner), r.owner)
	case !stopsFirst && r.owner.recreates() && p.runsTheRollout(r.pod):
		preview.Warn("%s has the strategy Recreate, but the rollout can't go on without it, so its new pod starts while the old one is stopping", r.owner)
	}
}

// managerOf names the GitOps tool or the operator that keeps a Deployment as it wants it, or returns "".
func managerOf(o owner) string {
	if controller := metav1.GetControllerOfNoCopy(o.deployment); controller != nil {
		return controller.Kind + " " + controller.Name
	}
	return kube.GitOps(o.deployment)
}

// inspectRecreates names the Deployments that will be scaled although the plan doesn't say so.
func (p policy) inspectRecreates(subjects []subject, preview *rollout.Preview) {
	byDefault := func(s subject) bool { return p.stopsFirst(s.pod, s.owner) && !p.selectsToStopFirst(s.pod) }
	if scaled := listWorkloads(subjects, byDefault); scaled != "" {
		preview.Warn("these have the strategy Recreate, so each is scaled down while its pod stops: %s; if Temporal can't run without "+
			"one of them, give it %s in drain.exceptions, or nothing would scale it back", scaled, allowOverlap)
	}
}
