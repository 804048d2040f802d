package canary

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/rollout"
)

// checkPolicies refuses a Service that has a BackendTLSPolicy which its sides would lack. The first shift takes all the
// traffic to a side, and the gateway would send it in plain text. The right to list them is needed only where they exist,
// and a refusal of the request names it.
func (s *site) checkPolicies(ctx context.Context) error {
	mapping, err := s.cluster.Resolve(schema.GroupKind{Group: gatewayGroup, Kind: "BackendTLSPolicy"})
	if meta.IsNoMatchError(err) {
		return nil
	} else if err != nil {
		return err
	}
	policies, err := s.cluster.Dynamic.Resource(mapping.Resource).Namespace(s.namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	policyOf := map[string]string{}
	for _, policy := range policies.Items {
		for _, target := range listAt(policy.Object, "spec", "targetRefs") {
			policyOf[serviceOf(target, s.namespace)] = policy.GetName()
		}
	}
	for _, service := range s.base.Services {
		one, other := sideName(service, incumbent), sideName(service, contender)
		sidesHaveOne := policyOf[one] != "" && policyOf[other] != ""
		if policy := policyOf[service]; policy != "" && !sidesHaveOne {
			return rollout.Fail("backendtlspolicy/"+policy, "names service/%s and not its sides, which would get their traffic without TLS; "+
				"give the Services %s and %s the same policy", service, one, other)
		}
	}
	return nil
}
