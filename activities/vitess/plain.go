package vitess

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// workload is a workload of an installation with no operator, and the images that the plan gives it.
type workload struct {
	*apps.Workload
	images plan.Images
}

type workloads struct{ tablets, control, gates []workload }

func (w workloads) all() []workload { return slices.Concat(w.tablets, w.control, w.gates) }

func (t *tier) selectWorkloads(ctx context.Context) (found workloads, err error) {
	if found.tablets, err = t.selectComponent(ctx, "tablets", t.spec.Tablets, apps.StatefulSet); err != nil {
		return found, err
	}
	if found.control, err = t.selectComponent(ctx, "control", t.spec.Control, apps.Deployment); err != nil {
		return found, err
	}
	found.gates, err = t.selectComponent(ctx, "gates", t.spec.Gates, apps.Deployment)
	return found, err
}

func (t *tier) selectComponent(ctx context.Context, field string, component *plan.VitessWorkloads, kind string) ([]workload, error) {
	if component == nil {
		return nil, nil
	}
	selector, err := labels.Parse(component.Selector)
	if err != nil {
		return nil, rollout.Fail("", "%s.selector: %v", field, err)
	}
	selected, err := apps.Select(ctx, t.cluster, t.namespace, selector, kind)
	if err == nil && len(selected) == 0 {
		err = rollout.Fail("", "%s.selector %q matches no %s in namespace %s", field, component.Selector, kind, t.namespace)
	}
	found := make([]workload, len(selected))
	for i, w := range selected {
		found[i] = workload{w, component.Images}
	}
	return found, err
}

func (t *tier) readPlain(ctx context.Context, in *installation, histories changes.Histories) error {
	found, err := t.selectWorkloads(ctx)
	if err != nil {
		return err
	}
	for _, w := range found.all() {
		if lacks, err := t.lacksExpected(ctx, w.Workload); err != nil {
			return err
		} else if lacks {
			in.block(w.Target.String()+" to have the expected images", true)
		}
	}
	if in.control, err = t.readServices(ctx, in, found.control, histories); err != nil {
		return err
	}
	if in.gates, err = t.readServices(ctx, in, found.gates, histories); err != nil {
		return err
	}
	for _, s := range in.gates {
		s.cell = cellOf(s.Workload)
		for _, place := range slices.Concat(s.Places, s.Leaving) {
			if place.Pod != nil {
				in.gatePods = append(in.gatePods, place.Pod)
			}
		}
	}
	if t.spec.Gates == nil {
		if in.gatePods, err = t.session.podsOf(ctx, t.cluster, "vtgate"); err != nil {
			return err
		}
	}
	return t.readTablets(ctx, in, found.tablets, histories)
}

func (t *tier) readServices(ctx context.Context, in *installation, found []workload, histories changes.Histories) ([]*service, error) {
	var services []*service
	for _, w := range found {
		state, err := apps.Inspect(ctx, t.cluster, w.Workload, time.Now())
		if err != nil {
			return nil, err
		}
		history := histories.Of(w.Target)
		s := &service{State: state, ignored: slices.Contains(t.Skip, w.Target.String()) || t.Goal.Undo && !history.Touched()}
		if !s.ignored {
			patch, err := t.effective(ctx, history, w.Object, w.ImagesPatch(w.images))
			if err != nil {
				return nil, err
			}
			s.writes = t.plot(in, history, w.Object, patch, s.stale())
		}
		services = append(services, s)
	}
	return services, nil
}

// cellOf reads a gate's cell from its command line, or else takes its Deployment for a cell of its own.
func cellOf(w *apps.Workload) string {
	for _, container := range w.Template.Spec.Containers {
		if cell := gate.Parse(slices.Concat(container.Command, container.Args)).Cell; cell != "" && cell[0] != '$' {
			return "cell " + cell
		}
	}
	return w.Target.String()
}

func (t *tier) readTablets(ctx context.Context, in *installation, found []workload, histories changes.Histories) (err error) {
	sets, pods := make([]group, len(found)), 0
	for _, w := range found {
		pods += int(ptr.Deref(w.Object.(*appsv1.StatefulSet).Spec.Replicas, 1))
	}
	in.tabletPods, in.nextMySQL = make(map[string]*corev1.Pod, pods), make(map[string]string, pods)
	tenants := make([]tenant, 0, pods)
	for i, w := range found {
		if w.Strategy != apps.OnDelete {
			in.failure = rollout.Fail(w.Target.String(), "Kubernetes would restart its primary with no reparent; first run: "+
				`kubectl -n %s patch %s -p '%s'`, t.namespace, w.Target, w.StrategyPatch(apps.OnDelete))
		}
		if sets[i], err = t.readStatefulSet(ctx, in, w, histories.Of(w.Target)); err != nil {
			return err
		}
		for n := range sets[i].pods {
			tenants = append(tenants, tenant{&sets[i].pods[n], w.Object.GetUID()})
		}
	}
	homes, err := t.findShards(ctx, tenants)
	if err != nil && t.Goal.Undo && !t.movesShards() {
		// The StatefulSets are enough to tell whether any tablet has to be rolled back.
		for i, w := range found {
			sets[i].name = shard.Name{Shard: w.Target.Name}
			in.groups = append(in.groups, &sets[i])
		}
		in.unreached = err
		return nil
	}
	if err == nil {
		in.regroup(sets, homes)
	}
	return err
}

// regroup sorts the pods of StatefulSets into their shards. A shard gets the writes of each set that has a pod in it.
func (in *installation) regroup(sets []group, homes map[string]shard.Name) {
	groups := make(map[shard.Name]*group, len(sets))
	var joined []*group
	for _, set := range sets {
		joined = joined[:0]
		for _, pod := range set.pods {
			name, placed := homes[pod.Name]
			if !placed {
				if !pod.Skipped {
					in.block(pod.Name+" to register as a tablet", false)
				}
				continue
			}
			g := groups[name]
			if g == nil {
				g = &group{name: name, pods: make([]shard.Pod, 0, len(set.pods))}
				groups[name], in.groups = g, append(in.groups, g)
			}
			if g.pods = append(g.pods, pod); !slices.Contains(joined, g) {
				joined, g.writes, g.settling = append(joined, g), append(g.writes, set.writes...), cmp.Or(g.settling, set.settling)
			}
		}
	}
}

// movesShards reports whether a move in flight can be followed only in its shard.
func (t *tier) movesShards() bool {
	return slices.ContainsFunc(t.Flights, func(flight rollout.Flight) bool {
		d, _ := rollout.Unpack[detail](flight.Detail)
		return d.Shard != shard.Name{}
	})
}

// readStatefulSet returns a StatefulSet as a group with no name, since its pods may belong to several shards.
func (t *tier) readStatefulSet(ctx context.Context, in *installation, w workload, history changes.History) (group, error) {
	state, err := apps.Inspect(ctx, t.cluster, w.Workload, time.Now())
	if err != nil {
		return group{}, err
	}
	var behind []string
	for _, place := range state.Places {
		if !place.Updated && !slices.Contains(behind, apps.Revision(place.Pod)) {
			behind = append(behind, apps.Revision(place.Pod))
		}
	}
	patch, err := t.effective(ctx, history, w.Object, w.ImagesPatch(w.images))
	if err != nil {
		return group{}, err
	}
	set := group{opening: opening{writes: t.plot(in, history, w.Object, patch, len(behind) > 0)}}
	set.pods = make([]shard.Pod, 0, len(state.Places))
	for i := range set.writes {
		set.writes[i].edit.Outdated = behind
	}
	if !state.Observed {
		set.settling = fmt.Sprintf("the controller to observe %s", w.Target)
	} else if t.Goal.Undo && !rewrites(set.writes) && strays(history, w.Object.(*appsv1.StatefulSet)) {
		in.awaitRevert(w.Target, "a tablet")
	}
	for _, place := range state.Places {
		pod := t.describe(place.Key, place.Pod, place.Health)
		if place.Pod != nil {
			in.tabletPods[pod.Name], in.nextMySQL[pod.Name] = place.Pod, mysqlImage(w.Template.Spec.Containers)
			switch {
			case rewrites(set.writes):
				pod.Outdated = place.Updated || !t.Goal.Undo
			case t.Goal.Undo:
				pod.Outdated = !place.Updated && history.Touched() && !slices.Contains(history.Outdated(), apps.Revision(place.Pod))
			default:
				pod.Outdated = !place.Updated
			}
		}
		set.pods = append(set.pods, pod)
	}
	return set, nil
}

// strays reports whether a StatefulSet whose change was adopted has a template that none of its pods had before.
func strays(history changes.History, set *appsv1.StatefulSet) bool {
	i := slices.IndexFunc(history.Entries, history.AnswersFor)
	return i >= 0 && history.Entries[i].Purpose == changes.Adopt && !slices.Contains(history.Entries[i].Outdated, set.Status.UpdateRevision)
}
