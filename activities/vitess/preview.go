package vitess

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// previewer runs the preflight of one tier.
type previewer struct {
	*tier
	rollout.Preview
	in *installation
	// planned is the spec that the VitessCluster will have, if there is one.
	planned clusterSpec
	// goal gives the image that a pod's container will have, or "" if that is not known.
	goal func(pod *corev1.Pod, container string) string
}

// Preview is the preflight.
func (k *Kind) Preview(ctx context.Context, request rollout.Request) (rollout.Preview, error) {
	t, err := k.open(ctx, request, *request.Tier.Vitess)
	if err != nil {
		return rollout.Preview{}, err
	}
	p := &previewer{tier: t}
	for _, check := range []func(context.Context) error{p.checkPermissions, p.checkChange, p.checkTopology} {
		if err = check(ctx); err != nil || len(p.Problems) > 0 {
			break
		}
	}
	if failure, ok := errors.AsType[*rollout.Failure](err); ok {
		p.Refuse("%v", failure)
		err = nil
	}
	p.Problems, p.Warnings = abridge(p.Problems), abridge(p.Warnings)
	return p.Preview, err
}

// abridge keeps one fault of 256 shards from filling the screen.
func abridge(lines []string) []string {
	if lines = slices.Compact(lines); len(lines) <= maxNotes {
		return lines
	}
	return append(lines[:maxNotes], fmt.Sprintf("and %d more", len(lines)-maxNotes))
}

func (p *previewer) checkPermissions(ctx context.Context) (err error) {
	need := func(verbs, resource string) kube.Need {
		return kube.Need{Verbs: verbs, Resource: resource, Namespace: p.namespace}
	}
	needs := slices.Concat(apps.Needs(p.namespace, apps.Deployment), p.cluster.RecordNeeds(), p.cluster.DialNeeds(p.namespace),
		[]kube.Need{need("patch", "deployments.apps")})
	if p.spec.IgnoreDisruptionBudgets {
		needs = append(needs, need("delete", "pods"))
	} else {
		needs = append(needs, need("create", "pods/eviction"), need("list watch", "poddisruptionbudgets.policy"))
	}
	if !p.hasOperator() {
		needs = append(needs, need("get list watch patch", "statefulsets.apps"))
	} else {
		needs = append(needs, need("patch", "pods"))
		for _, resource := range []string{clusters, keyspaces, shards, cells} {
			needs = append(needs, need("get list watch patch", operatorResource(resource).GroupResource().String()))
		}
	}
	p.Problems, err = p.cluster.Missing(ctx, needs...)
	return err
}

func (p *previewer) checkChange(ctx context.Context) (err error) {
	if p.hasOperator() {
		err = p.checkCluster(ctx)
	} else {
		err = p.checkWorkloads(ctx)
	}
	if err != nil {
		return err
	}
	if p.in, err = p.read(ctx); err != nil {
		return err
	}
	if p.in.failure != nil {
		p.Refuse("%v", p.in.failure)
	}
	p.Warnings = append(p.Warnings, p.in.notes...)
	for _, name := range slices.Sorted(maps.Keys(p.in.tabletPods)) {
		if failure := overExternalMySQL(p.in.tabletPods[name]); failure != nil {
			p.Refuse("%v", failure)
		}
	}
	if shrunk := p.planned.shrunk(p.in.levels[shards]); len(shrunk) > 0 {
		p.Refuse("%s: the change shrinks %s, and the operator would drain the surplus under none of the interlocks; make that change "+
			"apart: reparent away from the tablets that go, see that a semi-sync acker stays, then annotate the keyspace and each shard with %s",
			p.clusterTarget(), rollout.Enumerate(shrunk, 2), released)
	}
	p.checkStrategies(p.planned)
	if len(p.in.gatePods) == 0 {
		p.Warn("namespace %s has no gates, so a tablet counts as back before any gate is known to have found it", p.namespace)
	}
	return p.checkVersions(ctx)
}

// try returns an object as the plan would leave it, or nil if the plan does not change it.
func (p *previewer) try(ctx context.Context, target changes.Target, patch plan.Document) (*unstructured.Unstructured, error) {
	if patch == nil {
		return nil, nil
	}
	trial, err := p.ledger().Try(ctx, target, changes.Edit{Patch: patch})
	if err != nil || !p.counts(trial.Effect()) {
		return nil, err
	}
	if refusal := trial.GitOps(); refusal != nil && !p.spec.OverrideGitOps {
		p.Refuse("%v", refusal)
	}
	p.Changes = append(p.Changes, trial.Change())
	return trial.After, nil
}

func (p *previewer) checkCluster(ctx context.Context) error {
	if err := p.refresh(ctx); err != nil {
		return err
	}
	before, err := p.vitessCluster(ctx)
	if err != nil {
		return err
	}
	after, err := p.try(ctx, p.clusterTarget(), p.clusterPatch(before))
	if err != nil {
		return err
	}
	if after == nil {
		after = before
	}
	p.Revision = changes.Fingerprint(after)
	spec, goal, target := specOf(before), specOf(after), p.clusterTarget()
	if dropped := spec.dropped(goal); len(dropped) > 0 {
		p.Refuse("%s: the patch drops %s; a merge patch replaces a list whole, so repeat every entry, or use a JSON Patch",
			target, rollout.Enumerate(dropped, 5))
	}
	if goal.UpdateStrategy.Type == "Immediate" && spec.UpdateStrategy.Type != "Immediate" {
		p.Refuse("%s: the patch sets updateStrategy Immediate, under which the operator restarts tablets and gates together", target)
	}
	for _, keyspace := range goal.Keyspaces {
		if slices.ContainsFunc(keyspace.Partitionings, partitioning.external) {
			p.Refuse("%s: keyspace %s has tablets over %s; Stagger rolls only a VitessCluster that has none", target, keyspace.Name, externalCause)
		}
		for _, component := range slices.Sorted(maps.Keys(p.spec.Images)) {
			if own := keyspace.Images.of(component); own != "" && own != p.spec.Images[component] {
				p.Warn("keyspace %s sets its own %s image, %s, and keeps it; change that with patch", keyspace.Name, component, own)
			}
		}
	}
	p.planned = goal
	p.goal = func(pod *corev1.Pod, container string) string {
		keyspace := pod.Labels[keyspaceLabel]
		return cmp.Or(goal.ownImage(keyspace, container), p.expected(container), goal.Images.of(container))
	}
	return nil
}

func (p *previewer) expected(container string) string {
	if p.spec.Expect == nil {
		return ""
	}
	return p.spec.Expect.Images[container]
}

func (p *previewer) checkWorkloads(ctx context.Context) error {
	found, err := p.selectWorkloads(ctx)
	if err != nil {
		return err
	}
	revision, goals := sha256.New(), map[string]plan.Images{}
	for _, w := range found.all() {
		goal := w.Workload
		after, err := p.try(ctx, w.Target, w.ImagesPatch(w.images))
		if err == nil && after != nil {
			goal, err = apps.Decode(after)
		}
		if err != nil {
			return err
		}
		fmt.Fprintln(revision, w.Target, changes.Fingerprint(goal.Object))
		goals[w.Target.Name] = goal.Images()
	}
	p.Revision = fmt.Sprintf("%.8x", revision.Sum(nil))
	p.goal = func(pod *corev1.Pod, container string) string {
		return cmp.Or(p.expected(container), goals[workloadOf(pod)][container])
	}
	for field, component := range map[string][]workload{"tablets": found.tablets, "control": found.control, "gates": found.gates} {
		if len(component) > 0 {
			p.checkContainers(field+".images", component[0].images, component)
		}
	}
	if p.spec.Expect != nil {
		p.checkContainers("expect.images", p.spec.Expect.Images, found.all())
		p.checkOrder(slices.Concat(found.control, found.gates))
	}
	slices.Sort(p.Problems)
	return nil
}

func workloadOf(pod *corev1.Pod) string {
	if len(pod.OwnerReferences) == 0 {
		return ""
	}
	return strings.TrimSuffix(pod.OwnerReferences[0].Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}

func (p *previewer) checkContainers(field string, images plan.Images, found []workload) {
	known := plan.Images{}
	for _, w := range found {
		maps.Copy(known, w.Images())
	}
	for name := range images {
		if _, ok := known[name]; !ok {
			p.Refuse("%s: no selected workload has a container named %s; they have %s",
				field, name, rollout.Enumerate(slices.Sorted(maps.Keys(known)), 10))
		}
	}
}

// checkVersions holds a change to one major version from everything that runs now, as Vitess promises no more.
func (p *previewer) checkVersions(ctx context.Context) error {
	pods, err := p.session.podsOf(ctx, p.cluster, "vtctld")
	pods = slices.Concat(pods, p.in.gatePods, slices.Collect(maps.Values(p.in.tabletPods)))
	running, coming, mysql := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			goal := cmp.Or(p.goal(pod, container.Name), container.Image)
			if container.Name == "mysqld" || container.Name == "mysql" {
				mysql[mysqlWarning(container.Image, goal)] = true
			} else if slices.Contains([]string{"vttablet", "vtgate", "vtctld"}, container.Name) {
				running[container.Image], coming[goal] = true, coming[goal] || goal != container.Image
			}
		}
	}
	maps.DeleteFunc(coming, func(_ string, changes bool) bool { return !changes })
	for _, goal := range slices.Sorted(maps.Keys(coming)) {
		p.checkMajor(goal, slices.Sorted(maps.Keys(running)))
	}
	delete(mysql, "")
	p.Warnings = append(p.Warnings, slices.Sorted(maps.Keys(mysql))...)
	return err
}

func mysqlWarning(image, goal string) string {
	switch from, to := seriesOf(tagOf(image)), seriesOf(tagOf(goal)); {
	case image == goal:
	case from == "" || to == "":
		return fmt.Sprintf("the tags of %s and %s don't tell whether MySQL changes its series; if it does, that is irreversible, "+
			"and a rollback stops short of this tier once a tablet has reported the new one", image, goal)
	case from != to:
		return fmt.Sprintf("MySQL goes from %s to %s, which is irreversible: once a tablet has started on it, a rollback stops short of this tier", from, to)
	}
	return ""
}

func (p *previewer) checkMajor(goal string, running []string) {
	warned := false
	for _, image := range running {
		switch from, to := vitessMajor(image), vitessMajor(goal); {
		case from == 0 || to == 0:
			// The other images may still tell, as when only a first replica runs a bad one.
			if !warned {
				p.Warn("the tags of %s and %s don't tell whether a major version is skipped; check that none is", image, goal)
			}
			warned = true
		case max(from, to)-min(from, to) > 1:
			p.Refuse("%s is more than one major version from %s, which runs now; take every component through each major version in turn", goal, image)
			return
		}
	}
}
