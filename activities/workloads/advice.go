package workloads

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// checkRules refuses what the plan, or an annotation, asks of a workload that can't give it.
func (p *preview) checkRules(w *apps.Workload) {
	driven := p.drives(w)
	if p.spec.Strategy == plan.Recreate && w.Target.Kind != apps.Deployment {
		p.Refuse("%s can't take strategy Recreate, which is for Deployments; put it in a tier of its own", w.Target)
	}
	stoppedByOurWrite := w.Strategy == apps.Recreate && p.spec.Expect == nil && !p.spec.Withhold
	if p.spec.BeforeStop != nil && !driven && !stoppedByOurWrite {
		p.Refuse("%s can't get beforeStop, since Stagger doesn't decide when its pods stop; "+
			"that needs OnDelete, or Recreate with a change in the plan", w.Target)
	}
	if w.PausedByOthers() {
		p.Refuse("%s %s", w.Target, pausedAdvice)
	}
	if rule := p.spec.RequiredRollout; driven && rule != "" && rule != "full" {
		p.Refuse("%s is under OnDelete, so requiredRollout %s would leave pods outdated for good; use full, or strategy Watch", w.Target, rule)
	} else if _, err := requiredPods(p.requiredRule(w), w, 1); err != nil && !driven {
		p.Refuse("%s: %v; correct requiredRollout, or the annotation %s", w.Target, err, requiredAnnotation)
	}
	if text, annotated := w.Object.GetAnnotations()[timeoutAnnotation]; annotated && p.Tier.ProgressTimeout == 0 {
		if _, err := parseTimeout(text); err != nil {
			p.Refuse("%s: the annotation %s: %v", w.Target, timeoutAnnotation, err)
		}
	}
}

// warnOfChange compares a workload as it is with the workload as the plan leaves it.
func (p *preview) warnOfChange(state *apps.State, future *apps.Workload) {
	name := state.Target
	driven := p.drives(future)
	rolls := templateDiffers(state.Workload, future)
	if owner := metav1.GetControllerOfNoCopy(state.Object); owner != nil && rolls {
		p.Warn("%s belongs to %s %s, whose controller may undo the change", name, owner.Kind, owner.Name)
	}
	if rolls && state.Strategy == apps.OnDelete && state.Observed && hasOldPods(state) {
		p.Warn("%s already has a change pending, which is rolled with the plan's", name)
	}
	if leavesOnDelete(state, future) {
		p.Warn("the change takes %s from OnDelete to %s, so from then on Kubernetes replaces its pods with no regard for zones", name, future.Strategy)
	}
	switch {
	case p.spec.Expect != nil && future.Strategy != apps.OnDelete && !p.withholds(future):
		p.Warn("Kubernetes rolls %s as soon as it is synced, so Stagger can't hold it to the plan's order; withhold: true would", name)
	case p.rollsByItself(state, future):
		p.Warn("Kubernetes is rolling %s already, so Stagger can't hold it to the plan's order; withhold: true would stop it", name)
	case future.Strategy == apps.OnDelete && !driven:
		p.Warn("%s is under OnDelete and strategy Watch replaces no pod, so something else has to delete its pods", name)
	case !driven && p.spec.MaxUnavailable != nil:
		p.Warn("Kubernetes rolls %s by its own strategy, so the plan's maxUnavailable doesn't apply to it", name)
	}
	if partition := future.Partition(); partition > 0 {
		p.Warn("%s has partition %d, so %s will keep the old template", name, partition, rollout.Count(min(partition, state.Desired), "pod"))
	}
	if state.Desired == 0 {
		p.Warn("%s has no pods, so nothing will show that its template works", name)
	}
	// Under all, most workloads are expected to have other containers.
	if len(p.spec.Images) > 0 && !p.spec.All && !hasAnyContainer(state.Workload, p.spec.Images) {
		p.Warn("%s has none of the containers that images names, so its template stays as it is", name)
	}
}

// noteRoll notes what follows if a workload gets new pods. The state is nil for one that the tier creates.
func (p *preview) noteRoll(state *apps.State, future *apps.Workload) {
	ownChange := state == nil || templateDiffers(state.Workload, future)
	othersChange := !ownChange && p.mayRollOthersChange(state)
	if othersChange {
		p.adopted = append(p.adopted, future.Target)
	}
	getsPods := ownChange || othersChange
	hasNoPods := state != nil && state.Desired == 0
	// The guard of a replicated system asks each new pod itself whether it is back.
	if getsPods && !hasNoPods && future.Unprobed() && !declaresSystem(future) {
		p.unprobed = append(p.unprobed, p.nameOf(future.Target))
	}
}

// mayRollOthersChange reports whether a change of somebody else's is pending, or is still to come.
func (p *preview) mayRollOthersChange(state *apps.State) bool {
	return hasOldPods(state) || p.spec.Expect != nil || p.spec.Withhold
}

func hasAnyContainer(w *apps.Workload, images plan.Images) bool {
	for container := range w.Images() {
		if images[container] != "" {
			return true
		}
	}
	return false
}

// checkNodes refuses a change that takes a DaemonSet off nodes. No budget or hold applies to the pods that go, and with none
// left there to judge, the loss would pass for a success.
func (p *preview) checkNodes(state *apps.State, future *apps.Workload) {
	lost := nodesLost(state, future)
	if len(lost) == 0 {
		return
	}
	const check = "check its node selector, affinity and tolerations"
	loss := fmt.Sprintf("with the change, %s leaves %d of its %s (%s), with no regard for zones or budgets",
		state.Target, len(lost), rollout.Count(state.Desired, "node"), rollout.Enumerate(lost, 3))
	switch {
	case len(lost) == state.Desired:
		p.Refuse("with the change, %s would run on none of its %s; %s, or if a move is meant, make it with kubectl",
			state.Target, rollout.Count(state.Desired, "node"), check)
	case p.spec.Strategy == plan.Watch:
		p.Warn("%s", loss)
	case future.Strategy == apps.OnDelete:
		// Under Watch nothing would replace the pods that stay.
		p.Refuse("%s; %s, or if that is meant, make that part of the change with kubectl first", loss, check)
	default:
		p.Refuse("%s; %s, or if that is meant, put it in a tier with strategy Watch", loss, check)
	}
}

// nodesLost names the nodes on which a DaemonSet wants a pod now, and no longer with the change.
func nodesLost(state *apps.State, future *apps.Workload) (lost []string) {
	present, isDaemonSet := state.Object.(*appsv1.DaemonSet)
	if !isDaemonSet {
		return nil
	}
	runsNow, runsThen := apps.DaemonRunsOn(present), apps.DaemonRunsOn(future.Object.(*appsv1.DaemonSet))
	for _, place := range state.Places {
		if runsNow(place.Node) && !runsThen(place.Node) {
			lost = append(lost, place.Node.Name)
		}
	}
	slices.Sort(lost)
	return lost
}

// checkPods looks at what it takes to replace a workload's pods.
func (p *preview) checkPods(ctx context.Context, state *apps.State, future *apps.Workload) error {
	namespace := state.Target.Namespace
	if p.spec.BeforeStop != nil {
		p.needs = append(p.needs, p.cluster.DialNeeds(namespace)...)
	}
	// Under OrderedReady a broken pod is deleted even if Kubernetes rolls the set.
	unblocksController := future.Ordered() && p.spec.Strategy != plan.Watch
	if p.drives(future) || unblocksController {
		p.needs = append(p.needs, kube.Need{Verbs: "delete", Resource: "pods", Namespace: namespace})
	}
	if !p.spec.IgnoreDisruptionBudgets {
		p.needs = append(p.needs, kube.Need{Verbs: "list watch", Resource: "poddisruptionbudgets.policy", Namespace: namespace})
	}
	if !p.drives(future) {
		return nil
	}
	p.warnOfZones(state)
	if p.spec.IgnoreDisruptionBudgets {
		return nil
	}
	p.needs = append(p.needs, kube.Need{Verbs: "create", Resource: "pods/eviction", Namespace: namespace})
	budgets, err := p.cluster.Budgets(ctx, namespace)
	for _, place := range state.Places {
		if !place.Available {
			continue
		}
		if never := budgets.For(place.Pod).Never; never != "" {
			p.Warn("%s; relax that, or set ignoreDisruptionBudgets: true", never)
			break
		}
	}
	return err
}

// warnOfZones warns of pods that have no zone, and of a budget that OrderedReady makes useless.
func (p *preview) warnOfZones(state *apps.State) {
	var zoneless []string
	podsByZone := map[string]int{}
	for _, place := range state.Places {
		if place.Node == nil {
			continue
		}
		zone := place.Node.Labels[p.zoneLabel()]
		podsByZone[zone]++
		if zone == "" {
			zoneless = append(zoneless, state.Name(&place))
		}
	}
	byZone := p.spec.Order == "" || p.spec.Order == plan.AvailabilityZone
	if byZone && len(zoneless) > 0 {
		p.Warn("%s has pods on nodes without the label %s, which go last, one at a time: %s",
			state.Target, p.zoneLabel(), rollout.Enumerate(zoneless, 3))
	}
	largestWave := state.Desired
	if byZone && len(podsByZone) > 0 {
		largestWave = slices.Max(slices.Collect(maps.Values(podsByZone)))
	}
	if state.Ordered() && min(largestWave, p.budget(largestWave)) > 1 {
		p.Warn("%s is OrderedReady, so its pods come back one at a time and a maxUnavailable above 1 only lengthens the outage", state.Target)
	}
}
