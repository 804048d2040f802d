package canary

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
)

// An autoscaler asks for its metric's ratio times the pods that the incumbent's selector matches, and the contender's are
// among those. A metric of the load falls as pods are added, and the product stays. Any other makes the incumbent grow
// with the contender, which therefore must not grow with the incumbent.

// readAutoscaler finds the incumbent's autoscaler, if it has one.
func (s *site) readAutoscaler(ctx context.Context) error {
	resource := autoscalingv2.SchemeGroupVersion.WithResource("horizontalpodautoscalers")
	all, err := kube.Builtin[*autoscalingv2.HorizontalPodAutoscaler](s.cluster, resource, s.namespace).List(ctx)
	for _, autoscaler := range all {
		if ref := autoscaler.Spec.ScaleTargetRef; strings.EqualFold(ref.Kind, apps.Deployment) && ref.Name == s.target.Name {
			s.autoscaler = autoscaler
		}
	}
	return err
}

// needsBasis reports whether the contender of an autoscaled incumbent has yet to be sized for the goal.
func (s *site) needsBasis(base baseline) bool {
	sized := base.SizedFor != nil && *base.SizedFor == s.Goal
	return s.autoscaler != nil && !sized
}

// basisAfter returns what the contender's share is of, from now until the next goal. previous is zero for the first.
func (s *site) basisAfter(previous int) int {
	live := s.incumbent.Desired
	if previous == 0 || !inflatable(s.autoscaler) {
		return live
	}
	pods := sideOf(s.incumbent, s.grace(), s.now).available + sideOf(s.contender, s.grace(), s.now).available
	return min(live, max(previous, demand(s.autoscaler, live, pods)))
}

// inflatable reports whether an autoscaler, which may be nil, has a metric that more pods don't lower.
func inflatable(autoscaler *autoscalingv2.HorizontalPodAutoscaler) bool {
	return autoscaler != nil && slices.ContainsFunc(autoscaler.Spec.Metrics, func(m autoscalingv2.MetricSpec) bool {
		return !gaugeOf(m, autoscalingv2.MetricStatus{}).ofLoad
	})
}

// demand is the most replicas that an autoscaler's metrics of the load ask for, where pods counts those of both sides.
func demand(autoscaler *autoscalingv2.HorizontalPodAutoscaler, replicas, pods int) int {
	most := 0.0
	specs, statuses := autoscaler.Spec.Metrics, autoscaler.Status.CurrentMetrics
	for i := range min(len(specs), len(statuses)) {
		switch g := gaugeOf(specs[i], statuses[i]); {
		case !g.ofLoad:
		case g.perReplica:
			most = max(most, g.ratio()*float64(replicas))
		default:
			most = max(most, g.ratio()*float64(pods))
		}
	}
	return int(math.Ceil(most))
}

// gauge is one metric of an autoscaler, whatever its source.
type gauge struct {
	target  autoscalingv2.MetricTarget
	current autoscalingv2.MetricValueStatus
	// ofLoad says that the pods share what it measures.
	ofLoad bool
	// perReplica says that it is averaged over the incumbent's replicas, and not over the pods of the selector.
	perReplica bool
}

func gaugeOf(spec autoscalingv2.MetricSpec, status autoscalingv2.MetricStatus) (g gauge) {
	switch {
	case spec.Resource != nil:
		g.target, g.ofLoad = spec.Resource.Target, spec.Resource.Name == corev1.ResourceCPU
	case spec.ContainerResource != nil:
		g.target, g.ofLoad = spec.ContainerResource.Target, spec.ContainerResource.Name == corev1.ResourceCPU
	case spec.Pods != nil:
		g.target, g.ofLoad = spec.Pods.Target, true
	case spec.Object != nil:
		g.target, g.perReplica = spec.Object.Target, true
	case spec.External != nil:
		g.target, g.perReplica = spec.External.Target, true
	}
	if g.perReplica && g.target.AverageValue != nil {
		g.ofLoad = true
	}
	switch {
	case status.Resource != nil:
		g.current = status.Resource.Current
	case status.ContainerResource != nil:
		g.current = status.ContainerResource.Current
	case status.Pods != nil:
		g.current = status.Pods.Current
	case status.Object != nil:
		g.current = status.Object.Current
	case status.External != nil:
		g.current = status.External.Current
	}
	return g
}

// ratio is the present average over the wanted one, or zero if either is unknown.
func (g gauge) ratio() float64 {
	switch want, have := g.target, g.current; {
	case want.AverageUtilization != nil && have.AverageUtilization != nil && *want.AverageUtilization > 0:
		return float64(*have.AverageUtilization) / float64(*want.AverageUtilization)
	case want.AverageValue != nil && have.AverageValue != nil && want.AverageValue.Sign() > 0:
		return have.AverageValue.AsApproximateFloat64() / want.AverageValue.AsApproximateFloat64()
	}
	return 0
}

func (s *site) autoscalerWarning() string {
	warning := fmt.Sprintf("horizontalpodautoscaler/%s scales %s, so the steps' capacity applies to its contender only",
		s.autoscaler.Name, s.target)
	if inflatable(s.autoscaler) {
		warning += "; it has a metric that more pods don't lower, so it may add replicas while a contender stands, " +
			"and the promotion goes within the Deployment's own surge"
	}
	return warning
}
