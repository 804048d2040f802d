package canary

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// acceptances has, for generations of routes, when Stagger saw that they were accepted. The time for the traffic to
// settle counts from then: a condition's own time stays as it is from one generation to the next. It is in the rollback
// record, so that another worker, or a cleanup, neither skips the wait nor begins it again.
func (t *tier) acceptances() kube.Entries[time.Time] {
	return kube.EntriesOf[time.Time](t.cluster.Record(t.Owner))
}

func (s *site) acceptanceKey() string {
	return fmt.Sprintf("accepted/%s/%d", s.route.GetUID(), s.route.GetGeneration())
}

// noteAcceptance starts the time for the traffic to settle. It is safe to repeat, since only the first note counts.
func (s *site) noteAcceptance(ctx context.Context) error {
	_, err := s.acceptances().Put(ctx, s.acceptanceKey(), time.Now())
	return err
}

// gatherTraffic finds out how far the gateways have come with the route's present generation.
func (s *site) gatherTraffic(ctx context.Context, f *facts) error {
	f.unaccepted = unaccepted(s.route)
	if f.unaccepted != "" {
		return nil
	}
	accepted, noted, err := s.acceptances().Get(ctx, s.acceptanceKey())
	f.untimed = !noted
	if left := accepted.Add(s.Tier.Workloads.SettlingTime()).Sub(s.now); noted && left > 0 {
		s.settlesIn = left
		f.moving = "the traffic to follow httproute/" + s.base.Route
	}
	return err
}

// parentRef names a gateway that a route is attached to.
type parentRef struct{ Namespace, Name, SectionName string }

// in returns the reference with the namespace that it defaults to.
func (p parentRef) in(namespace string) parentRef {
	p.Namespace = cmp.Or(p.Namespace, namespace)
	return p
}

// parentage is the part of a route that names its parents, and has what they say of it.
type parentage struct {
	Spec   struct{ ParentRefs []parentRef }
	Status struct {
		Parents []struct {
			ParentRef  parentRef
			Conditions []metav1.Condition
		}
	}
}

// conditionsOf returns what a parent says of the route's present generation.
func (p parentage) conditionsOf(parent parentRef, route metav1.Object) []metav1.Condition {
	var current []metav1.Condition
	for _, status := range p.Status.Parents {
		if status.ParentRef.in(route.GetNamespace()) != parent.in(route.GetNamespace()) {
			continue
		}
		for _, condition := range status.Conditions {
			if condition.ObservedGeneration >= route.GetGeneration() {
				current = append(current, condition)
			}
		}
	}
	return current
}

// unaccepted says what keeps the route's present generation from being accepted by all its parents, or gives "".
func unaccepted(route *unstructured.Unstructured) string {
	subject := "httproute/" + route.GetName() + " to be accepted"
	parents, err := rollout.Unpack[parentage](rollout.Pack(route.Object))
	if err != nil || len(parents.Spec.ParentRefs) == 0 {
		return subject + "; it has no parent"
	}
	for _, parent := range parents.Spec.ParentRefs {
		conditions := parents.conditionsOf(parent, route)
		for _, condition := range conditions {
			matters := condition.Type == "Accepted" || condition.Type == "ResolvedRefs"
			if matters && condition.Status == metav1.ConditionFalse {
				return fmt.Sprintf("%s by %s, which says %s: %s", subject, parent.Name, condition.Reason, rollout.Clip(condition.Message, 200))
			}
		}
		if !meta.IsStatusConditionTrue(conditions, "Accepted") {
			return subject + " by " + parent.Name
		}
	}
	return ""
}
