package canary

import (
	"context"
	"reflect"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

func (t *tier) deploymentClient() appsclient.DeploymentInterface {
	return t.cluster.Typed.AppsV1().Deployments(t.namespace)
}

func deploymentOf(workload *apps.Workload) *appsv1.Deployment {
	return workload.Object.(*appsv1.Deployment)
}

// version identifies the template that the contender needs. In a rollback that is the earlier one: the change may be
// unable to start a single pod.
func (s *site) version() string {
	plan := "the plan of " + s.Began.UTC().Format(time.RFC3339Nano)
	if s.Goal.Undo {
		return "before " + plan
	}
	return plan
}

// model returns the incumbent as it would be with the template that the contender needs.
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
	spec := deploymentOf(model).Spec.DeepCopy()
	spec.Replicas = new(int32(0))
	spec.Paused = false
	spec.RevisionHistoryLimit = new(int32(0))
	spec.Selector = metav1.AddLabelToSelector(spec.Selector, key, name)
	spec.Template.Labels = labels.Merge(spec.Template.Labels, labels.Set{key: name})
	spec.Strategy = appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
		MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromString("100%")),
	}}
	deployment := &appsv1.Deployment{ObjectMeta: s.marked(name), Spec: *spec}
	deployment.Annotations[versionAnnotation] = s.version()
	deployment.Annotations[baselineAnnotation] = string(rollout.Pack(s.base))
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
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(base, s.base) {
		if err := s.storeBaseline(ctx, base); err != nil {
			return err
		}
	}
	if s.contender == nil {
		_, err = s.deploymentClient().Create(ctx, s.contenderOf(model), metav1.CreateOptions{})
	}
	return err
}

// retarget gives the contender the template that the goal needs of it.
func (s *site) retarget(ctx context.Context) error {
	model, err := s.model(ctx)
	if err != nil {
		return err
	}
	wanted := s.contenderOf(model)
	next := deploymentOf(s.contender.Workload).DeepCopy()
	next.Spec.Template = wanted.Spec.Template
	next.Annotations = labels.Merge(next.Annotations, wanted.Annotations)
	_, err = s.deploymentClient().Update(ctx, next, metav1.UpdateOptions{})
	return err
}

func (s *site) scale(ctx context.Context, r role, replicas int) error {
	return s.patch(ctx, r, func(deployment *appsv1.Deployment) { deployment.Spec.Replicas = new(int32(replicas)) })
}

// setPaused pauses or resumes the incumbent. Only a canary with a route does either.
func (s *site) setPaused(ctx context.Context, paused bool) error {
	if !s.routed() || s.incumbent == nil || s.incumbent.Paused() == paused {
		return nil
	}
	return s.patch(ctx, incumbent, func(deployment *appsv1.Deployment) { deployment.Spec.Paused = paused })
}

// patch edits a side, unless it has changed since the site was read.
func (s *site) patch(ctx context.Context, r role, edit func(*appsv1.Deployment)) error {
	return kube.PatchIfUnchanged(ctx, s.deploymentClient(), deploymentOf(s.state(r).Workload), edit)
}

// rewrite lets the incumbent go on, and gives it the goal's template.
func (s *site) rewrite(ctx context.Context) error {
	if err := s.setPaused(ctx, false); err != nil {
		return err
	}
	return s.ledger().Do(ctx, *s.dueOperation(), s.edit())
}

// dismantle removes what the canary added. The contender goes last but for the baseline, so that whatever remains after
// a crash is found again.
func (s *site) dismantle(ctx context.Context) error {
	if s.routed() {
		if err := s.removeServices(ctx); err != nil {
			return err
		}
	}
	if err := s.setPaused(ctx, false); err != nil {
		return err
	}
	if s.contender != nil {
		if err := remove(ctx, s.deploymentClient().Delete, s.contender.Object); err != nil {
			return err
		}
	}
	return s.storeBaseline(ctx, s.closingBaseline())
}
