package clusterapi

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// read takes a MachineDeployment, named as namespace/name, and what it owns from the caches.
func read(ctx context.Context, management *kube.Cluster, key string) (state, error) {
	mapping, err := management.Resolve(schema.GroupKind{Group: apiGroup, Kind: "MachineDeployment"}, "v1beta2", "v1beta1")
	if err != nil {
		return state{}, err
	}
	namespace, name, _ := strings.Cut(key, "/")
	found := state{key: key, api: mapping.Resource.GroupVersion()}
	found.deployment, err = get[machineDeployment](ctx, management, mapping.Resource, "MachineDeployment", key)
	if err != nil {
		return state{}, err
	}
	owned := labels.Set{deploymentLabel: name}
	found.sets, err = pool.Select[machineSet](ctx, management.Custom(found.api.WithResource("machinesets"), namespace), owned)
	if err != nil {
		return state{}, err
	}
	found.machines, err = pool.Select[machine](ctx, management.Custom(found.api.WithResource("machines"), namespace), owned)
	return found, err
}

// readCluster takes a deployment's Cluster and its control plane from the caches.
func readCluster(ctx context.Context, management *kube.Cluster, s state) (owner cluster, plane controlPlane, err error) {
	namespace, name := s.deployment.Metadata.Namespace, s.deployment.Spec.ClusterName
	if name == "" {
		return owner, plane, nil
	}
	owner, err = get[cluster](ctx, management, s.api.WithResource("clusters"), "Cluster", namespace+"/"+name)
	ref := owner.Spec.ControlPlaneRef
	if err != nil || ref.Name == "" {
		return owner, plane, err
	}
	mapping, err := management.Resolve(ref.groupKind())
	if err != nil {
		return owner, plane, err
	}
	plane, err = get[controlPlane](ctx, management, mapping.Resource, ref.Kind, namespace+"/"+ref.Name)
	return owner, plane, err
}

// readDrainRules takes the MachineDrainRules of a deployment's namespace from the cache, sorted by name. Releases before 1.9
// serve none.
func readDrainRules(ctx context.Context, management *kube.Cluster, s state) ([]drainRule, error) {
	rules, err := pool.Select[drainRule](ctx, management.Custom(s.api.WithResource("machinedrainrules"), s.deployment.Metadata.Namespace), nil)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return rules, err
}

// get decodes the cached object that has a namespace/name. It fails if there is none.
func get[T any](ctx context.Context, management *kube.Cluster, resource schema.GroupVersionResource, kind, key string) (none T, err error) {
	namespace, name, _ := strings.Cut(key, "/")
	object, err := management.Custom(resource, namespace).Get(ctx, name)
	if err != nil {
		return none, err
	}
	if object == nil {
		return none, rollout.Fail("", "there is no %s %s in cluster %s", kind, key, management.Settings.Name)
	}
	return pool.Decode[T](object)
}
