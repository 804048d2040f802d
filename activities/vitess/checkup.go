package vitess

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// Checkup judges the tablets that the tier has restarted, by their pods, their replication and what the gates see of them,
// and the pods of the gates and control components that it has rolled.
func (k *Kind) Checkup(ctx context.Context, request rollout.Request) (rollout.Checkup, error) {
	c, err := k.connect(ctx, request, *request.Tier.Vitess)
	if err != nil {
		return rollout.Checkup{}, err
	}
	if request.Confirming {
		c.topology.beginDecision()
	}
	snap, err := c.source().read(ctx)
	if err != nil {
		return rollout.Checkup{}, err
	}
	if snap.failure != nil {
		return rollout.Checkup{Lost: snap.failure}, nil
	}
	e := examiner{tier: c.tier, snap: snap, checkup: rollout.Checkup{Recheck: slowPollInterval}}
	e.examinePods()
	assessments, err := c.assessor(snap.gatePods).assessAll(ctx, e.shardsToAssess(), shardMaxAge)
	e.examineShards(assessments)
	return e.checkup, err
}

// examiner fills a checkup in. It does no I/O.
type examiner struct {
	tier    tier
	snap    *snapshot
	checkup rollout.Checkup
}

// mayHaveChange is false for a pod from before the rollout. Until the operator has handed a change down to it, such a pod
// looks up to date.
func (e *examiner) mayHaveChange(pod *corev1.Pod) bool {
	const clockSkew = time.Minute
	return pod == nil || e.tier.Inherits || pod.CreationTimestamp.After(e.tier.Began.Add(-clockSkew))
}

func (e *examiner) restarted(pod shard.Pod) bool {
	return !pod.Outdated && !pod.Skipped && e.mayHaveChange(e.snap.tabletPods[pod.Name])
}

// examinePods counts the pods that have the change, and notes those that are down.
func (e *examiner) examinePods() {
	for _, c := range e.snap.components() {
		e.examineComponent(c)
	}
	for _, g := range e.snap.groups {
		for _, pod := range g.pods {
			if g.unopened() || !e.restarted(pod) {
				continue
			}
			e.checkup.Units++
			if isDown(pod) {
				e.noteAilment(pod, pod.Name+", which "+pod.Down)
			}
		}
	}
}

func (e *examiner) examineComponent(c *component) {
	if c.ignored || c.hasWork() {
		return
	}
	for i := range c.Places {
		if place := &c.Places[i]; e.mayHaveChange(place.Pod) {
			c.Examine(&e.checkup, place, c.Target.String())
		}
	}
}

// shardsToAssess lists the shards that are rolled. In one that is half rolled, an old tablet may be what ails a new one, and the
// survey sees to both.
func (e *examiner) shardsToAssess() (rolled []*group) {
	// A pod that is hopeless needs no word from vtctld, which may be what the change broke.
	if slices.ContainsFunc(e.checkup.Ailing, func(ailment rollout.Ailment) bool { return ailment.Hopeless }) {
		return nil
	}
	for _, g := range e.snap.groups {
		if !g.hasWork() && slices.ContainsFunc(g.pods, e.restarted) {
			rolled = append(rolled, g)
		}
	}
	return rolled
}

// examineShards notes the restarted tablets that are unhealthy although their pods are up.
func (e *examiner) examineShards(assessments []assessment) {
	for _, a := range assessments {
		for _, tablet := range a.Tablets {
			podIsUp := tablet.Pod.Name != "" && !isDown(tablet.Pod)
			if podIsUp && tablet.Trouble != "" && e.restarted(tablet.Pod) {
				e.noteAilment(tablet.Pod, tablet.Trouble)
			}
		}
	}
}

func (e *examiner) noteAilment(pod shard.Pod, waitsFor string) {
	ailment := rollout.Ailment{Unit: pod.Name, Hopeless: pod.Hopeless, WaitsFor: waitsFor}
	if object := e.snap.tabletPods[pod.Name]; object != nil {
		ailment.Object = apps.PodObject(object)
	}
	e.checkup.Ailing = append(e.checkup.Ailing, ailment)
}
