package draft

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/helm"
	"stagger.dev/stagger/rollout"
)

// Namespace is what has been read of one namespace.
type Namespace struct {
	Origin Origin
	Name   string
	// Release narrows the plan to one Helm release, unless it is empty.
	Release string
	// Workloads has all those of the namespace, whatever the release.
	Workloads []*apps.Workload
	Pods      []corev1.Pod
	Nodes     []corev1.Node
	// Charts has the releases whose Secrets could be read.
	Charts         map[helm.Release]helm.Rendered
	VitessClusters []unstructured.Unstructured
}

// ErrNoWorkloads says that the namespace or the release has none. Absent explains that to people.
var ErrNoWorkloads = errors.New("no workloads")

// Workloads drafts the plan for a namespace or a release: StatefulSets first, then Vitess, DaemonSets and Deployments.
func Workloads(n Namespace) (Draft, error) {
	chosen := slices.DeleteFunc(slices.Clone(n.Workloads), func(w *apps.Workload) bool { return !n.covers(w.Object) })
	slices.SortFunc(chosen, func(a, b *apps.Workload) int { return cmp.Compare(a.Target.String(), b.Target.String()) })
	vitess, rest := n.findVitess(chosen)
	sorted := n.sort(rest)
	notes := slices.Concat(n.annotations(sorted.statefulSets), sorted.notes, vitess.notes, n.inOtherNamespaces(chosen), n.deployTools(rest))

	tiers := tierWriter{Namespace: n}
	tiers.byZone("stateful", "StatefulSets go first. Stagger replaces their pods itself, one of each set at a time.", sorted.statefulSets)
	tiers.vitess(vitess.tiers)
	tiers.byZone("daemons", "Stagger replaces the pods of these DaemonSets itself.", sorted.daemonSets)
	tiers.stateless(sorted.deployments)
	tiers.watched(sorted.watched)
	switch {
	case tiers.Len() > 0:
		return n.header(notes, len(vitess.tiers) > 0).finish(&tiers.text), nil
	case len(notes) == 0:
		return Draft{}, ErrNoWorkloads
	}
	return Draft{}, fmt.Errorf("nothing in %s can go into a plan:\n%s", n.subject(), paragraphs(notes))
}

func (n Namespace) covers(object metav1.Object) bool {
	return n.Release == "" || kube.HelmRelease(object) == n.Release
}

func (n Namespace) subject() string {
	if n.Release != "" {
		return "the Helm release " + n.Release + " of namespace " + n.Name
	}
	return "namespace " + n.Name
}

func (n Namespace) header(notes []Note, hasVitess bool) header {
	h := header{origin: n.Origin, name: cmp.Or(n.Release, n.Name), subject: n.subject(), notes: notes}
	switch {
	case n.Release != "":
		h.change = "Helm makes the change, and Stagger keeps it from each workload until its turn. " +
			"In place of CHART, write the chart and your usual flags, but not --wait, --atomic or --force."
		h.command = []string{"helm", "upgrade", n.Release, "CHART", "-n", n.Name}
	case hasVitess:
		h.change = "It makes no change yet, so it rolls only what is pending. Switch on `images` or `restart` in the tiers to change."
	default:
		h.change = "It makes no change yet, so it rolls only what is pending. Switch on `images` or `restart` in the tiers to change. " +
			"Or let your own tool make the change: end `plan` and `run` with `--` and its command, such as `-- kubectl apply -f DIR`."
	}
	return h
}

// annotations returns the notes on those of the sets that lack the annotation of a replicated system.
func (n Namespace) annotations(sets []*apps.Workload) []Note {
	return missingAnnotations(n.Origin, statefulSetsOf(sets), statefulSetsOf(n.Workloads))
}

func statefulSetsOf(workloads []*apps.Workload) (sets []*appsv1.StatefulSet) {
	for _, w := range workloads {
		if set, isSet := w.Object.(*appsv1.StatefulSet); isSet {
			sets = append(sets, set)
		}
	}
	return sets
}

// inOtherNamespaces warns of the workloads that the release's chart puts elsewhere.
func (n Namespace) inOtherNamespaces(chosen []*apps.Workload) []Note {
	if n.Release == "" || len(chosen) == 0 {
		return nil
	}
	release, _ := helm.Owning(chosen[0].Object)
	var strays []string
	for _, object := range n.Charts[release] {
		isWorkload := slices.Contains([]string{apps.StatefulSet, apps.Deployment, apps.DaemonSet}, object.GetKind())
		if namespace := cmp.Or(object.GetNamespace(), release.Namespace); isWorkload && namespace != n.Name {
			strays = append(strays, apps.Target(object.GetKind(), namespace, object.GetName()).String()+" in "+namespace)
		}
	}
	if len(strays) == 0 {
		return nil
	}
	return []Note{notef("Left out: %s. The release has workloads in other namespaces, and Kubernetes rolls those at once "+
		"unless you add a tier for them.", rollout.Enumerate(strays, maxNamed))}
}

// deployTools points to the better way of making the change, where Helm, Argo CD or Flux writes the workloads.
func (n Namespace) deployTools(workloads []*apps.Workload) (notes []Note) {
	var gitOps, releases []string
	for _, w := range workloads {
		if tool := kube.GitOps(w.Object); tool != "" {
			gitOps = append(gitOps, tool)
		} else {
			releases = append(releases, kube.HelmRelease(w.Object))
		}
	}
	if gitOps = distinct(gitOps); len(gitOps) > 0 {
		notes = append(notes, notef("Some workloads are managed by %s, so make their change in Git. "+
			"Give their tiers `withhold: true` and `expect`, as docs/gitops.md shows.", strings.Join(gitOps, " and ")))
	}
	if releases = distinct(releases); len(releases) > 0 && n.Release == "" {
		note := notef("Some workloads belong to Helm releases (%s). For a plan that rolls a `helm upgrade`:", rollout.Enumerate(releases, maxNamed))
		note.Command = n.Origin.stagger("init", "--release", releases[0], "-n", n.Name)
		notes = append(notes, note)
	}
	return notes
}

func namesOf(workloads []*apps.Workload) string {
	names := make([]string, len(workloads))
	for i, w := range workloads {
		names[i] = w.Target.String()
	}
	return rollout.Enumerate(names, maxNamed)
}

func paragraphs(notes []Note) string {
	var lines []string
	for _, note := range notes {
		lines = append(lines, note.Lines()...)
	}
	return strings.Join(lines, "\n")
}
