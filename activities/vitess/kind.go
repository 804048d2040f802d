// Package vitess is the tier kind that rolls a Vitess cluster, and the guard that lets a node drain move its tablets.
//
// A planned reparent goes unnoticed only while the gates buffer, so tablets and gates never roll together. A survey
// reads the cluster into an installation, the same for vitess-operator and for plain workloads, and asks package shard
// what each shard at work allows.
package vitess

import (
	"cmp"
	"context"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Kind rolls vitess tiers.
type Kind struct {
	fleet    *kube.Fleet
	sessions *sessions
}

// New returns the tier kind.
func New(fleet *kube.Fleet, settings config.Settings) *Kind {
	return &Kind{fleet: fleet, sessions: &sessions{fleet: fleet, settings: settings, open: map[address]*session{}}}
}

// tier is one request to the kind, with its connections.
type tier struct {
	rollout.Request
	spec      plan.Vitess
	namespace string
	cluster   *kube.Cluster
	session   *session
	// deciding is when a decision to disrupt began. It takes no older answer from vtctld or a gate.
	deciding time.Time
}

func (k *Kind) open(ctx context.Context, request rollout.Request, spec plan.Vitess) (*tier, error) {
	cluster, err := k.fleet.Connect(ctx, request.Cluster)
	if err != nil {
		return nil, err
	}
	t := &tier{Request: request, spec: spec, namespace: cmp.Or(spec.Namespace, "default"), cluster: cluster}
	t.session = k.sessions.get(request.Cluster, address{
		identity: cluster.Identity(), namespace: t.namespace, vitessCluster: spec.VitessCluster, endpoint: spec.Vtctld,
	})
	return t, nil
}

func (t *tier) hasOperator() bool { return t.spec.VitessCluster != "" }

func (t *tier) gatesFirst() bool { return (t.spec.Order == plan.GatesFirst) != t.Goal.Undo }

func (t *tier) maxShards() int { return cmp.Or(t.spec.MaxParallelShards, 1) }

func (t *tier) maxLag() time.Duration {
	return cmp.Or(time.Duration(t.spec.MaxReplicationLag), 5*time.Second)
}

// Targets names the VitessCluster, or else each workload.
func (k *Kind) Targets(ctx context.Context, request rollout.Request) ([]string, error) {
	t, err := k.open(ctx, request, *request.Tier.Vitess)
	if err != nil {
		return nil, err
	}
	if t.hasOperator() {
		return []string{t.clusterTarget().Key()}, nil
	}
	workloads, err := t.selectWorkloads(ctx)
	var targets []string
	for _, w := range workloads.all() {
		targets = append(targets, w.Target.Key())
	}
	return targets, err
}

// refresh makes every cache that an installation is read from as fresh as the API server.
func (t *tier) refresh(ctx context.Context) error {
	if !t.hasOperator() {
		return apps.Refresh(ctx, t.cluster, t.namespace, apps.StatefulSet, apps.Deployment)
	}
	// Parents come first, so that no child is older than the status of its parent.
	for _, resource := range []string{clusters, keyspaces, shards, cells} {
		if err := t.custom(resource).Refresh(ctx); err != nil {
			return err
		}
	}
	return apps.Refresh(ctx, t.cluster, t.namespace, apps.Deployment)
}
