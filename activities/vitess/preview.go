package vitess

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Preview is the preflight. It checks the rights, then the change, then what vtctld and the gates say, and stops after the
// first of these that has a problem.
func (k *Kind) Preview(ctx context.Context, request rollout.Request) (rollout.Preview, error) {
	c, err := k.connect(ctx, request, *request.Tier.Vitess)
	if err != nil {
		return rollout.Preview{}, err
	}
	p := &previewer{connection: c}
	err = kube.RefuseIfPermanent(&p.Preview, p.run(ctx))
	p.Problems = abridge(p.Problems)
	p.Warnings = abridge(p.Warnings)
	return p.Preview, err
}

// previewer runs the preflight of one tier.
type previewer struct {
	connection
	rollout.Preview
	// snap and goal are set by checkChange.
	snap *snapshot
	goal foreseen
}

func (p *previewer) run(ctx context.Context) error {
	for _, check := range []func(context.Context) error{p.checkRights, p.checkChange, p.checkTopology} {
		if err := check(ctx); err != nil || len(p.Problems) > 0 {
			return err
		}
	}
	return nil
}

// abridge keeps one fault of 256 shards from filling the screen.
func abridge(lines []string) []string {
	lines = slices.Compact(lines)
	if len(lines) <= maxNotes {
		return lines
	}
	return append(lines[:maxNotes], fmt.Sprintf("and %d more", len(lines)-maxNotes))
}

func (p *previewer) checkRights(ctx context.Context) (err error) {
	needs := slices.Concat(apps.Needs(p.namespace, apps.Deployment), p.cluster.RecordNeeds(), p.vtctldNeeds(p.cluster))
	need := func(verbs, resource string) {
		needs = append(needs, kube.Need{Verbs: verbs, Resource: resource, Namespace: p.namespace})
	}
	need("patch", "deployments.apps")
	if p.spec.IgnoreDisruptionBudgets {
		need("delete", "pods")
	} else {
		need("create", "pods/eviction")
		need("list watch", "poddisruptionbudgets.policy")
	}
	if p.hasOperator() {
		need("patch", "pods")
		for _, resource := range []string{clusters, keyspaces, shards, cells} {
			need("get list watch patch", operatorResource(resource).GroupResource().String())
		}
	} else {
		need("get list watch patch", "statefulsets.apps")
	}
	p.Problems, err = p.cluster.Missing(ctx, needs...)
	return err
}

// foreseen is what dry runs tell of the plan's change.
type foreseen struct {
	// spec is the one that the VitessCluster will have. It is empty with no operator.
	spec    clusterSpec
	imageOf imageGoal
	// noGateStrategy says that the operator is too old to have a field for the gates' strategy.
	noGateStrategy bool
}

// checkChange checks the change itself, against Kubernetes alone.
func (p *previewer) checkChange(ctx context.Context) (err error) {
	tryChange := p.tryWorkloads
	if p.hasOperator() {
		tryChange = p.tryCluster
	}
	if p.goal, err = tryChange(ctx); err != nil {
		return err
	}
	if p.snap, err = p.source().read(ctx); err != nil {
		return err
	}
	checkSnapshot(&p.Preview, p.tier, p.snap, p.goal)
	pods, err := vitessPods(ctx, p.connection, p.snap)
	checkVersions(&p.Preview, pods, p.goal.imageOf)
	if len(p.Changes) == 0 {
		describeImages(&p.Preview, p.namespace, pods, p.goal.imageOf)
	}
	return err
}

// vitessPods returns the pods of vtctld, the gates and the tablets.
func vitessPods(ctx context.Context, c connection, snap *snapshot) ([]*corev1.Pod, error) {
	vtctlds, err := podsRunning(ctx, c.cluster, c.namespace, c.spec.VitessCluster, "vtctld")
	return slices.Concat(vtctlds, snap.gatePods, slices.Collect(maps.Values(snap.tabletPods))), err
}

// try returns an object as the plan would leave it, or nil if the plan does not change it.
func (p *previewer) try(ctx context.Context, target changes.Target, patch plan.Document) (*unstructured.Unstructured, error) {
	if patch == nil {
		return nil, nil
	}
	edit := changes.Edit{Patch: patch, OverrideGitOps: p.spec.OverrideGitOps}
	trial, differs, err := p.ledger().Preflight(ctx, target, edit, p.imagesOnly(), &p.Preview)
	if !differs {
		return nil, err
	}
	// This error is a refusal for GitOps, after which the other checks still have something to say.
	return trial.After, kube.RefuseIfPermanent(&p.Preview, err)
}

// expected returns the image that the plan expects for a container, or "".
func (p *previewer) expected(container string) string {
	if p.spec.Expect == nil {
		return ""
	}
	return p.spec.Expect.Images[container]
}

func (p *previewer) tryCluster(ctx context.Context) (foreseen, error) {
	if err := p.operator().refresh(ctx); err != nil {
		return foreseen{}, err
	}
	before, err := p.operator().vitessCluster(ctx)
	if err != nil {
		return foreseen{}, err
	}
	after, err := p.try(ctx, p.clusterTarget(), p.clusterPatch(before))
	if err != nil {
		return foreseen{}, err
	}
	after = cmp.Or(after, before)
	p.Revision = changes.Fingerprint(after)
	goal := specOf(after)
	checkClusterSpec(&p.Preview, p.tier, specOf(before), goal)
	noGateStrategy, err := p.lacksGateStrategy(ctx, before, goal)
	if err != nil {
		return foreseen{}, err
	}
	return foreseen{spec: goal, noGateStrategy: noGateStrategy, imageOf: func(pod *corev1.Pod, container string) string {
		return cmp.Or(goal.ownImage(keyspaceOf(pod), container), p.expected(container), goal.Images.of(container))
	}}, nil
}

// lacksGateStrategy finds out by a dry run whether the API server drops gateway.strategy, as it does before vitess-operator 2.15.
// It asks only if some cell needs that field.
func (p *previewer) lacksGateStrategy(ctx context.Context, cluster *custom, goal clusterSpec) (bool, error) {
	cells := specOf(cluster).Cells
	if len(cells) == 0 || !slices.ContainsFunc(goal.Cells, func(cell cellSpec) bool { return cell.gateway().losesCapacity() }) {
		return false, nil
	}
	probe := rollout.Pack([]operation{set("/spec/cells/0/gateway", struct {
		Strategy appsv1.DeploymentStrategy `json:"strategy"`
	}{surgeOnly()})})
	after, err := p.cluster.Dynamic.Resource(operatorResource(clusters)).Namespace(p.namespace).
		Patch(ctx, cluster.GetName(), types.JSONPatchType, probe, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return false, err
	}
	return specOf(after).Cells[0].gateway().Strategy.Type == "", nil
}

func (p *previewer) tryWorkloads(ctx context.Context) (foreseen, error) {
	selected, err := p.plain().selectWorkloads(ctx)
	if err != nil {
		return foreseen{}, err
	}
	var revision rollout.RevisionDigest
	imagesOf := map[string]plan.Images{}
	for _, w := range selected.all() {
		goal := w.Workload
		after, err := p.try(ctx, w.Target, w.ImagesPatch(w.images))
		if err == nil && after != nil {
			goal, err = apps.Decode(after)
		}
		if err != nil {
			return foreseen{}, err
		}
		revision.Add(w.Target.String(), changes.Fingerprint(goal.Object))
		imagesOf[w.Target.Name] = goal.Images()
	}
	p.Revision = revision.String()
	checkSelection(&p.Preview, p.tier, selected)
	slices.Sort(p.Problems)
	return foreseen{imageOf: func(pod *corev1.Pod, container string) string {
		return cmp.Or(p.expected(container), imagesOf[workloadOf(pod)][container])
	}}, nil
}
