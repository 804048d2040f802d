package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// A Snapshot is a cluster's objects, by their keys in etcd. Unlike objects that are created again, restored ones keep their
// UIDs, generations, times and field managers, so the restored cluster is the same cluster. Resource versions start anew.
type Snapshot map[string]*unstructured.Unstructured

// Snapshot reads all objects of some resources, less those that the API server makes anew at each start. Take it while
// nothing changes.
func (c *Cluster) Snapshot(ctx context.Context, resources ...schema.GroupVersionResource) (Snapshot, error) {
	snapshot := Snapshot{}
	for _, resource := range resources {
		list, err := c.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", resource.Resource, err)
		}
		for _, object := range list.Items {
			if isAPIServers(&object) {
				continue
			}
			object.SetResourceVersion("")
			// The next sandbox has another subnet.
			unstructured.RemoveNestedField(object.Object, "status", "podIP")
			unstructured.RemoveNestedField(object.Object, "status", "podIPs")
			snapshot[path.Join(etcdFolder(resource), object.GetNamespace(), object.GetName())] = &object
		}
	}
	return snapshot, nil
}

func isAPIServers(object *unstructured.Unstructured) bool {
	managers := object.GetManagedFields()
	return object.GetKind() != "Namespace" && len(managers) > 0 && managers[0].Manager == "kube-apiserver"
}

func etcdFolder(resource schema.GroupVersionResource) string {
	switch {
	case !scheme.Scheme.IsGroupRegistered(resource.Group):
		return path.Join("/registry", resource.Group, resource.Resource)
	case resource.Resource == "nodes":
		return "/registry/minions"
	case resource.Resource == "services":
		return "/registry/services/specs"
	}
	return "/registry/" + resource.Resource
}

// Restore starts a sandbox with a snapshot's objects, which runs until Stop. It calls setUp before any pod starts and any
// controller runs, for the scripts of the pods and the definitions of custom resources.
func Restore(ctx context.Context, snapshot Snapshot, setUp func(*Cluster) error) (*Cluster, error) {
	return Start(ctx, Options{restoration: &restoration{snapshot, setUp}})
}

type restoration struct {
	snapshot Snapshot
	setUp    func(*Cluster) error
}

// stages follow the start of etcd.
func (r *restoration) stages(c *Cluster) []func(context.Context) error {
	return []func(context.Context) error{
		func(ctx context.Context) error { return c.store(ctx, r.snapshot, false) },
		c.StartAPIServer, c.authorizeStagger, c.startAgent,
		func(context.Context) error { return r.setUp(c) },
		func(ctx context.Context) error { return c.store(ctx, r.snapshot, true) },
		func(ctx context.Context) error { return c.awaitRestoredPods(ctx, r.snapshot) },
		c.startControllers,
	}
}

// store writes into etcd either the nodes and pods, which need the agent, or all the rest.
func (c *Cluster) store(ctx context.Context, snapshot Snapshot, ofAgent bool) error {
	for key, object := range snapshot {
		if slices.Contains([]string{"Node", "Pod"}, object.GetKind()) != ofAgent {
			continue
		}
		var err error
		if object.GetKind() == "Node" {
			object = object.DeepCopy()
			err = unstructured.SetNestedField(object.Object, int64(c.agent.port), "status", "daemonEndpoints", "kubeletEndpoint", "Port")
		}
		if err := errors.Join(err, c.put(ctx, key, object)); err != nil {
			return fmt.Errorf("store %s: %w", key, err)
		}
	}
	return nil
}

// put uses the JSON gateway of etcd. The API server reads a stored object in JSON as well as in its own encoding.
func (c *Cluster) put(ctx context.Context, key string, object *unstructured.Unstructured) error {
	value, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	body, err := json.Marshal(struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}{[]byte(key), value})
	if err != nil {
		return err
	}
	// etcd listens before it has elected itself.
	return Until(ctx, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.etcdURL+"/v3/kv/put", bytes.NewReader(body))
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("etcd answered %s", response.Status)
		}
		return nil
	})
}

// awaitRestoredPods waits until the agent has reported on every pod, so that no controller finds one missing.
func (c *Cluster) awaitRestoredPods(ctx context.Context, snapshot Snapshot) error {
	return Until(ctx, func(ctx context.Context) error {
		pods, err := c.Pods(ctx, "", "")
		if err != nil {
			return err
		}
		reported := map[string]bool{}
		for _, pod := range pods {
			reported[pod.Namespace+"/"+pod.Name] = pod.Status.PodIP != ""
		}
		for key := range snapshot {
			if name, isPod := strings.CutPrefix(key, "/registry/pods/"); isPod && !reported[name] {
				return fmt.Errorf("pod %s has no address yet", name)
			}
		}
		return nil
	})
}
