package vitess

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/rollout"
)

// Preview refuses the losses that a vitess tier would refuse, as far as the stop of one tablet or gate causes them.
func (g Guard) Preview(ctx context.Context, stop guard.Stop, preview *rollout.Preview) error {
	if runs(stop.Pod, "vtgate") {
		return g.previewGate(ctx, stop, preview)
	}
	if stop.Reason == guard.KubernetesRoll {
		return nil
	}
	tablet, err := g.find(ctx, stop)
	if tablet == nil || tablet.group == nil {
		return err
	}
	a, err := tablet.assessor(tablet.gatePods).assess(ctx, tablet.group, keyspaceMaxAge)
	if err != nil {
		return err
	}
	regions, err := tablet.topology.regions(ctx)
	if err != nil {
		return err
	}
	losses := lossChecker{preview: preview, tier: tablet.tier, remedies: gateRemedies{major: majorOfGates(tablet.gatePods)}}
	losses.checkReaders(a, regions)
	if primary, _ := a.Primary(); primary.Pod.Outdated {
		losses.checkBuffers(a, stop.Pod)
		return tablet.checkReparents(ctx, preview)
	}
	return nil
}

func (g Guard) previewGate(ctx context.Context, stop guard.Stop, preview *rollout.Preview) error {
	if notServing(stop.Pod) {
		return nil
	}
	c, err := g.connect(ctx, stop)
	if err != nil {
		return err
	}
	reached, err := c.topology.reachGate(ctx, stop.Pod)
	if err != nil {
		return silentGate(err)
	}
	remedies := gateRemedies{major: majorOfGates([]*corev1.Pod{stop.Pod})}
	switch {
	case reached.config.Drains:
	case stop.Template == nil:
		losses := lossChecker{preview: preview, tier: c.tier, remedies: remedies}
		losses.checkDrains(map[string]gate.Config{"those of namespace " + stop.Pod.Namespace: reached.config})
	// A workloads tier has no field to accept the loss with, so it takes the change that ends the loss for acceptance.
	case gate.Parse(commandLine(stop.Template.Spec.Containers, "vtgate")).Drains:
		preview.Warn("the gates that run now will cut their clients' connections one last time")
	default:
		preview.Refuse("the gates of namespace %s will cut their clients' connections as they stop; in this same change, %s",
			stop.Pod.Namespace, remedies.describeDrain())
	}
	return nil
}
