package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/kube/helm"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/draft"
)

// draftReader lists the objects that `stagger init` drafts a plan from.
type draftReader struct {
	cluster *kube.Cluster
	origin  draft.Origin
	// contextNamespace is the namespace of the cluster's kubeconfig context.
	contextNamespace string
}

// newDraftReader connects to the default cluster.
func newDraftReader(cmd *cobra.Command, settings config.Settings, fleet *kube.Fleet) (draftReader, error) {
	name, err := fleet.Default()
	if err != nil {
		return draftReader{}, err
	}
	cluster, err := fleet.Connect(cmd.Context(), rollout.Cluster{Name: name})
	if err != nil {
		return draftReader{}, err
	}
	r := draftReader{cluster: cluster, origin: draft.Origin{Cluster: name, Kubeconfig: settings.Kubeconfig}, contextNamespace: metav1.NamespaceDefault}
	for _, flag := range []string{"config", "kubeconfig", "context"} {
		if cmd.Flags().Changed(flag) {
			r.origin.Flags = append(r.origin.Flags, "--"+flag, cmd.Flag(flag).Value.String())
		}
	}
	if cluster.Settings.InCluster {
		return r, nil
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = settings.Kubeconfig, nil
	file, err := rules.Load()
	contextName := cmp.Or(cluster.Settings.Context, name)
	if err != nil || file.Contexts[contextName] == nil {
		// The parser's own words may quote a credential.
		return r, errors.New("the kubeconfig changed while it was read; try again")
	}
	r.contextNamespace = cmp.Or(file.Contexts[contextName].Namespace, r.contextNamespace)
	if contextName != file.CurrentContext {
		r.origin.Context = contextName
	}
	return r, nil
}

// namespace reads a namespace, by default that of the context.
func (r draftReader) namespace(ctx context.Context, name, release string) (n draft.Namespace, err error) {
	n = draft.Namespace{Origin: r.origin, Name: cmp.Or(name, r.contextNamespace), Release: release}
	if n.Workloads, err = r.workloads(ctx, n.Name); err != nil {
		return n, err
	}
	pods, err := r.cluster.Typed.CoreV1().Pods(n.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return n, err
	}
	nodes, err := r.cluster.Typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return n, err
	}
	n.Pods, n.Nodes = pods.Items, nodes.Items
	if n.Charts, err = r.charts(ctx, n); err != nil {
		return n, err
	}
	n.VitessClusters, err = r.custom(ctx, "planetscale.com", "VitessCluster", n.Name)
	return n, err
}

// workloads lists those of a namespace, or with "" of all.
func (r draftReader) workloads(ctx context.Context, namespace string) ([]*apps.Workload, error) {
	client, all := r.cluster.Typed.AppsV1(), metav1.ListOptions{}
	sets, err := client.StatefulSets(namespace).List(ctx, all)
	if err != nil {
		return nil, err
	}
	deployments, err := client.Deployments(namespace).List(ctx, all)
	if err != nil {
		return nil, err
	}
	daemonSets, err := client.DaemonSets(namespace).List(ctx, all)
	if err != nil {
		return nil, err
	}
	return workloadsIn(sets, deployments, daemonSets)
}

func workloadsIn(lists ...runtime.Object) (workloads []*apps.Workload, err error) {
	for _, list := range lists {
		err = errors.Join(err, meta.EachListItem(list, func(item runtime.Object) error {
			workloads = append(workloads, apps.Of(item.(cache.Object)))
			return nil
		}))
	}
	return workloads, err
}

// charts reads the releases of the workloads that the plan is for. As in the preflight, one that may not be read is passed over.
func (r draftReader) charts(ctx context.Context, n draft.Namespace) (map[helm.Release]helm.Rendered, error) {
	charts := map[helm.Release]helm.Rendered{}
	for _, w := range n.Workloads {
		release, byHelm := helm.Owning(w.Object)
		_, known := charts[release]
		wanted := n.Release == "" || n.Release == release.Name
		if known || !byHelm || !wanted {
			continue
		}
		rendered, err := release.Rendered(ctx, r.cluster)
		if err != nil && !errors.Is(err, helm.ErrNotStored) && kube.Permanent(err) == nil {
			return nil, fmt.Errorf("read the Helm release %s: %w", release.Name, err)
		}
		charts[release] = rendered
	}
	return charts, nil
}

// machines reads the nodes, and what stands behind them.
func (r draftReader) machines(ctx context.Context) (m draft.Machines, err error) {
	nodes, err := r.cluster.Typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return m, err
	}
	sets, err := r.cluster.Typed.AppsV1().StatefulSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return m, err
	}
	m = draft.Machines{Origin: r.origin, Nodes: nodes.Items}
	if m.StatefulSets, err = workloadsIn(sets); err != nil {
		return m, err
	}
	if m.NodePools, err = r.custom(ctx, "karpenter.sh", "NodePool", ""); err != nil {
		return m, err
	}
	if m.Machines, err = r.custom(ctx, "cluster.x-k8s.io", "Machine", ""); err != nil {
		return m, err
	}
	m.MachineDeployments, err = r.custom(ctx, "cluster.x-k8s.io", "MachineDeployment", "")
	return m, err
}

// custom lists custom resources. It finds none if the kind is not installed or may not be listed, and the draft then says what
// it has left out for that.
func (r draftReader) custom(ctx context.Context, group, kind, namespace string) ([]unstructured.Unstructured, error) {
	var list *unstructured.UnstructuredList
	mapping, err := r.cluster.Mapper.RESTMapping(schema.GroupKind{Group: group, Kind: kind})
	if err == nil {
		list, err = r.cluster.Dynamic.Resource(mapping.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	}
	switch {
	case err == nil:
		return list.Items, nil
	case kube.Permanent(err) != nil:
		return nil, nil
	}
	return nil, fmt.Errorf("list the objects of kind %s: %w", kind, err)
}
