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
func (k *Kind) Checkup(ctx context.Context, request rollout.Request) (checkup rollout.Checkup, err error) {
	t, err := k.open(ctx, request, *request.Tier.Vitess)
	if err != nil {
		return checkup, err
	}
	in, err := t.read(ctx)
	if err != nil {
		return checkup, err
	}
	if in.failure != nil {
		checkup.Lost = in.failure
		return checkup, nil
	}
	for _, s := range slices.Concat(in.gates, in.control) {
		t.examineService(&checkup, s)
	}
	checkup.Recheck = 2 * recheck
	return checkup, t.examineTablets(ctx, &checkup, in)
}

func (t *tier) examineService(checkup *rollout.Checkup, s *service) {
	if s.ignored || s.hasWork() {
		return
	}
	for i := range s.Places {
		if p := &s.Places[i]; t.mayHaveChange(p.Pod) {
			s.Examine(checkup, p, s.Target.String())
		}
	}
}

// mayHaveChange is false for a pod from before the rollout. Until the operator has handed a change down to it, such a pod
// looks up to date.
func (t *tier) mayHaveChange(pod *corev1.Pod) bool {
	const clockSkew = time.Minute
	return pod == nil || t.Inherits || pod.CreationTimestamp.After(t.Began.Add(-clockSkew))
}

func (t *tier) examineTablets(ctx context.Context, checkup *rollout.Checkup, in *installation) error {
	changed := func(pod shard.Pod) bool {
		return !pod.Outdated && !pod.Skipped && t.mayHaveChange(in.tabletPods[pod.Name])
	}
	var rolled []*group
	for _, g := range in.groups {
		if g.sealed() {
			continue
		}
		for _, pod := range g.pods {
			if !changed(pod) {
				continue
			}
			if checkup.Units++; pod.Down != "" {
				checkup.Ailing = append(checkup.Ailing, in.ailment(pod, pod.Name+", which "+pod.Down))
			}
		}
		// In a shard that is half rolled, an old tablet may be what ails a new one, and the survey sees to both.
		if !g.hasWork() && slices.ContainsFunc(g.pods, changed) {
			rolled = append(rolled, g)
		}
	}
	// A pod that is hopeless needs no word from vtctld, which may be what the change broke.
	if slices.ContainsFunc(checkup.Ailing, func(a rollout.Ailment) bool { return a.Hopeless }) {
		return nil
	}
	assessments, err := t.assessAll(ctx, rolled, in.gatePods, lately)
	for _, a := range assessments {
		for _, tablet := range a.Tablets {
			if up := tablet.Pod.Name != "" && tablet.Pod.Down == ""; up && tablet.Trouble != "" && changed(tablet.Pod) {
				checkup.Ailing = append(checkup.Ailing, in.ailment(tablet.Pod, tablet.Trouble))
			}
		}
	}
	return err
}

func (in *installation) ailment(pod shard.Pod, waitsFor string) rollout.Ailment {
	ailment := rollout.Ailment{Unit: pod.Name, Hopeless: pod.Hopeless, WaitsFor: waitsFor}
	if object := in.tabletPods[pod.Name]; object != nil {
		ailment.Object = apps.PodObject(object)
	}
	return ailment
}
