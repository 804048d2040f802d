// Package operator runs vitess-operator for a test: a stand-in that plays its annotation protocol under the External
// update strategy, or the real program if STAGGER_TEST_VITESS_OPERATOR names one.
package operator

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

// A Completion adds to a pod of the stand-in what it needs to run on a real node. It may be nil.
type Completion func(labels map[string]string, pod *corev1.PodSpec)

// Start runs the real operator if there is one, and otherwise the stand-in. The real one needs a real topology.
func Start(ctx context.Context, cluster *sandbox.Cluster, namespace string, complete Completion) (stop func(), err error) {
	program := os.Getenv("STAGGER_TEST_VITESS_OPERATOR")
	if program == "" {
		return startStandIn(ctx, cluster, namespace, complete)
	}
	if err := installCRDs(ctx, cluster, "EtcdLockserver", "VitessBackup", "VitessBackupStorage", "VitessBackupSchedule"); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "--default_vitess_priority_class=", "--default_vitess_service_account=")
	cmd.Env = []string{"KUBECONFIG=" + cluster.AdminKubeconfig, "WATCH_NAMESPACE=" + namespace, "OSDK_FORCE_RUN_MODE=local"}
	child, err := process.StartLogged(cmd, filepath.Join(cluster.Dir, "vitess-operator.log"))
	if err != nil {
		return nil, err
	}
	return child.Kill, nil
}

func installCRDs(ctx context.Context, cluster *sandbox.Cluster, further ...string) error {
	var crds []sandbox.CRD
	for _, kind := range append(further, clusterKind, cellKind, keyspaceKind, shardKind) {
		crds = append(crds, vitess.CRD(kind))
	}
	return cluster.InstallCRDs(ctx, crds...)
}

// The kinds that the stand-in reads.
const (
	clusterKind    = "VitessCluster"
	cellKind       = "VitessCell"
	keyspaceKind   = "VitessKeyspace"
	shardKind      = "VitessShard"
	deploymentKind = "Deployment"
	podKind        = "Pod"
	secretKind     = "Secret"
)

func resourceOf(kind string) schema.GroupVersionResource {
	switch kind {
	case deploymentKind:
		return schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	case podKind:
		return schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	case secretKind:
		return schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	default:
		return vitess.CRD(kind).Resource()
	}
}

// standIn reconciles everything whenever anything changes. Like the operator it reads from caches, and moves a
// change down one level per pass.
type standIn struct {
	cluster   *sandbox.Cluster
	namespace string
	stores    map[string]cache.Store
	complete  Completion
}

// StandIn runs the stand-in for a namespace. The context bounds only the start.
func StandIn(ctx context.Context, cluster *sandbox.Cluster, namespace string) (stop func(), err error) {
	return startStandIn(ctx, cluster, namespace, nil)
}

func startStandIn(ctx context.Context, cluster *sandbox.Cluster, namespace string, complete Completion) (stop func(), err error) {
	if err := installCRDs(ctx, cluster); err != nil {
		return nil, err
	}
	lifetime, cancel := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), klog.Logger{}))
	var running sync.WaitGroup
	stop = func() {
		cancel()
		running.Wait()
	}
	o := &standIn{cluster: cluster, namespace: namespace, stores: map[string]cache.Store{}, complete: complete}
	changed := make(chan struct{}, 1)
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	for _, kind := range []string{clusterKind, cellKind, keyspaceKind, shardKind, deploymentKind, podKind, secretKind} {
		informer := dynamicinformer.NewFilteredDynamicInformer(cluster.Dynamic, resourceOf(kind), namespace, 0, nil, nil).Informer()
		handler := cache.ResourceEventHandlerFuncs{AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(_, now any) { signal(now) }}
		if _, err := informer.AddEventHandler(handler); err != nil {
			stop()
			return nil, fmt.Errorf("watch %s: %w", kind, err)
		}
		o.stores[kind] = informer.GetStore()
		running.Go(func() { informer.RunWithContext(lifetime) })
	}
	running.Go(func() { o.run(lifetime, changed) })
	return stop, nil
}

// run ignores the errors of its writes: each is a stale cache, whose next change brings another pass.
func (o *standIn) run(ctx context.Context, changed <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(time.Second):
		}
		each(ctx, o, clusterKind, o.reconcileCluster)
		each(ctx, o, cellKind, o.reconcileCell)
		each(ctx, o, keyspaceKind, o.reconcileKeyspace)
		each(ctx, o, shardKind, o.reconcileShard)
		time.Sleep(20 * time.Millisecond)
	}
}
