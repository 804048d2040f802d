package vitess

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/sandbox"
)

// ClusterName is the name of a Layout's VitessCluster.
const ClusterName = "shop"

// CRD returns a custom resource of vitess-operator, such as "VitessShard".
func CRD(kind string) sandbox.CRD {
	return sandbox.CRD{Group: "planetscale.com", Kind: kind, Versions: []string{"v2"}}
}

// Edit applies a merge patch to the VitessCluster, as a person or GitOps would.
func Edit(ctx context.Context, cluster *sandbox.Cluster, namespace, patch string) error {
	_, err := cluster.Dynamic.Resource(CRD("VitessCluster").Resource()).Namespace(namespace).
		Patch(ctx, ClusterName, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "sandbox"})
	return err
}

// WaitPods waits until the layout's tablets, gates and vtctld are all Ready.
func (l Layout) WaitPods(ctx context.Context, cluster *sandbox.Cluster, namespace string) error {
	for component, count := range map[string]int{"vtctld": 1, "vttablet": l.TabletCount(), "vtgate": int(l.Gates) * len(l.Cells())} {
		if _, err := cluster.WaitPods(ctx, namespace, l.Select(component), count, sandbox.IsReady); err != nil {
			return fmt.Errorf("start %s: %w", component, err)
		}
	}
	return cluster.WaitReady(ctx, namespace)
}

func (l Layout) vitessCluster() *unstructured.Unstructured {
	type object = map[string]any
	flags := object{}
	for _, flag := range l.gateFlags() {
		name, value, _ := strings.Cut(strings.TrimLeft(flag, "-"), "=")
		flags[name] = value
	}
	var cells, pools []any
	for _, cell := range l.Cells() {
		cells = append(cells, object{"name": cell, "gateway": object{"replicas": int64(l.Gates), "extraFlags": flags}})
	}
	for _, pool := range l.Pools {
		pools = append(pools, object{
			"cell": pool.Cell, "type": pool.Type, "replicas": int64(pool.Replicas), "vttablet": object{}, "mysqld": object{},
		})
	}
	return &unstructured.Unstructured{Object: object{
		"apiVersion": "planetscale.com/v2", "kind": "VitessCluster", "metadata": object{"name": ClusterName},
		"spec": object{
			"images": object{
				"vtctld": l.Image, "vtgate": l.Image, "vttablet": l.Image, "vtorc": l.Image, "mysqld": object{"mysql80Compatible": l.MySQLImage},
			},
			"cells":           cells,
			"vitessDashboard": object{"cells": []any{l.Pools[0].Cell}, "replicas": int64(1)},
			"keyspaces": []any{object{
				"name": Keyspace, "durabilityPolicy": l.Durability, "vitessOrchestrator": object{},
				"partitionings": []any{object{"equal": object{
					"parts": int64(l.Shards),
					"shardTemplate": object{
						"databaseInitScriptSecret": object{"name": "init", "key": "init.sql"}, "tabletPools": pools,
					},
				}}},
			}},
		},
	}}
}
