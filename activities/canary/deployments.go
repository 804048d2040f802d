package canary

import (
	"context"
	"fmt"
	"reflect"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// version identifies the template that the contender needs. In a rollback that is the earlier one: the change may be
// unable to start a single pod.
func (s *site) version() string {
	plan := "the plan of " + s.Began.UTC().Format(time.RFC3339Nano)
	if s.Goal.Undo {
		return "before " + plan
	}
	return plan
}

// model returns the incumbent as it is with the template of version.
func (s *site) model(ctx context.Context) (*apps.Workload, error) {
	if s.Goal.Undo {
		undo, _ := s.history.NextUndo()
		live, err := s.target.Get(ctx, s.cluster)
		if live == nil || err != nil {
			return s.incumbent.Workload, err
		}
		if live, err = s.history.AfterUndo(undo, live); err != nil {
			return nil, err
		}
		return apps.Decode(live)
	}
	edit := s.edit()
	if edit.Patch == nil || s.history.Made(changes.Change) != nil {
		return s.incumbent.Workload, nil
	}
	trial, err := changes.DryRun(ctx, s.cluster, s.target, edit)
	if err != nil {
		return nil, err
	}
	return apps.Decode(trial.After)
}

// contenderOf copies a Deployment, with no replicas. The pods keep all their labels, since Services, network policies
// and monitors go by them. The incumbent can't adopt them: they, and their ReplicaSet, have a controller.
func (s *site) contenderOf(model *apps.Workload) *appsv1.Deployment {
	key, name := s.sideLabel(contender)
	spec := model.Object.(*appsv1.Deployment).Spec.DeepCopy()
	spec.Replicas, spec.Paused, spec.RevisionHistoryLimit = new(int32(0)), false, new(int32(0))
	spec.Selector = metav1.AddLabelToSelector(spec.Selector, key, name)
	spec.Template.Labels = labels.Merge(spec.Template.Labels, labels.Set{key: name})
	spec.Strategy = appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
		MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromString("100%")),
	}}
	deployment := &appsv1.Deployment{ObjectMeta: s.marked(name), Spec: *spec}
	deployment.Annotations[versionAnnotation], deployment.Annotations[baselineAnnotation] = s.version(), string(rollout.Pack(s.base))
	return deployment
}

// prepare records the baseline and creates the contender. A creation has no precondition, so it has no replicas either:
// a late attempt starts no pod.
func (s *site) prepare(ctx context.Context) error {
	base, err := s.draftBaseline(ctx)
	if err != nil {
		return err
	}
	model, err := s.model(ctx)
	if err == nil && !reflect.DeepEqual(base, s.base) {
		err = s.record(ctx, base)
	}
	if err == nil && s.contender == nil {
		_, err = s.cluster.Typed.AppsV1().Deployments(s.namespace).Create(ctx, s.contenderOf(model), metav1.CreateOptions{})
	}
	return err
}

func (s *site) retarget(ctx context.Context) error {
	model, err := s.model(ctx)
	if err != nil {
		return err
	}
	wanted, next := s.contenderOf(model), s.contender.Object.(*appsv1.Deployment).DeepCopy()
	next.Spec.Template, next.Annotations = wanted.Spec.Template, labels.Merge(next.Annotations, wanted.Annotations)
	_, err = s.cluster.Typed.AppsV1().Deployments(s.namespace).Update(ctx, next, metav1.UpdateOptions{})
	return err
}

func (s *site) scale(ctx context.Context, r role, replicas int) error {
	return s.patchSpec(ctx, s.state(r), fmt.Sprintf(`{"replicas":%d}`, replicas))
}

func (s *site) setPaused(ctx context.Context, paused bool) error {
	switch {
	case !s.routed(), s.incumbent == nil, s.incumbent.Paused() == paused:
		return nil
	case paused:
		return s.patchSpec(ctx, s.incumbent, `{"paused":true}`)
	}
	return s.patchSpec(ctx, s.incumbent, `{"paused":null}`)
}

func (s *site) patchSpec(ctx context.Context, state *apps.State, spec string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":%s}`, state.Object.GetResourceVersion(), spec)
	_, err := s.cluster.Typed.AppsV1().Deployments(s.namespace).Patch(ctx, state.Target.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (s *site) rewrite(ctx context.Context) error {
	if err := s.setPaused(ctx, false); err != nil {
		return err
	}
	step, _ := s.nextEntry()
	return changes.Open(s.cluster, s.Request).Do(ctx, step, s.edit())
}

// dismantle removes the contender last but for the baseline, so that whatever remains after a crash is found again.
func (s *site) dismantle(ctx context.Context) (err error) {
	if s.routed() {
		err = s.removeServices(ctx)
	}
	if err == nil {
		err = s.setPaused(ctx, false)
	}
	if err == nil && s.contender != nil {
		err = remove(ctx, s.cluster.Typed.AppsV1().Deployments(s.namespace).Delete, s.contender.Object)
	}
	if err != nil {
		return err
	}
	return s.record(ctx, s.closingBaseline())
}
