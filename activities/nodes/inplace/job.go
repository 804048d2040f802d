package inplace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config"
)

func jobNamespace(scope pool.Scope, action config.NodeAction) string {
	return cmp.Or(action.Job.Namespace, scope.Cluster.LockNamespace)
}

// jobName is the same for every attempt, so the Job's existence is the claim on the node.
func jobName(action config.NodeAction, member string) string {
	return kube.ObjectName("stagger", action.Name+"-"+member)
}

func jobs(scope pool.Scope, action config.NodeAction) cache.Cache[*batchv1.Job] {
	all := kube.Builtin[*batchv1.Job](scope.Cluster, batchv1.SchemeGroupVersion.WithResource("jobs"), jobNamespace(scope, action))
	return all.Only(drain.ActionLabel + "=" + drain.ActionComponent)
}

func checkJob(ctx context.Context, scope pool.Scope, action config.NodeAction, node *corev1.Node) ([]string, error) {
	missing, err := scope.Cluster.Missing(ctx, kube.Need{Verbs: "create list watch delete", Resource: "jobs.batch", Namespace: jobNamespace(scope, action)})
	if err != nil || len(missing) > 0 {
		return missing, err
	}
	return nil, createJob(ctx, scope, action, node, true)
}

func createJob(ctx context.Context, scope pool.Scope, action config.NodeAction, node *corev1.Node, dryRun bool) error {
	var options metav1.CreateOptions
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	_, err := scope.Cluster.Typed.BatchV1().Jobs(jobNamespace(scope, action)).Create(ctx, newJob(scope, action, node), options)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the Job of node action %s for %s: %w", action.Name, node.Name, err)
	}
	return nil
}

func newJob(scope pool.Scope, action config.NodeAction, node *corev1.Node) *batchv1.Job {
	labels := map[string]string{kube.ManagedByLabel: kube.FieldManager, drain.ActionLabel: drain.ActionComponent}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Name: jobName(action, memberID(node, action.DoneWhen)), Labels: labels,
			Annotations: map[string]string{kube.RolloutAnnotation: scope.Request.Owner.Name},
		},
		Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec: corev1.PodSpec{
				NodeName: node.Name, HostPID: true, RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: action.Job.ServiceAccount,
				Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
				Volumes:     []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}},
				Containers: []corev1.Container{{
					Name: "action", Image: action.Job.Image, Command: action.Job.Command, Env: environment(scope, node),
					SecurityContext: &corev1.SecurityContext{Privileged: new(true)},
					VolumeMounts:    []corev1.VolumeMount{{Name: "host", MountPath: "/host"}},
				}},
			},
		}},
	}
}

func observeJob(ctx context.Context, scope pool.Scope, member *pool.Member, action config.NodeAction) error {
	job, err := jobs(scope, action).Get(ctx, jobName(action, askedAs(*member, action)))
	if job == nil {
		return err
	}
	member.Asked = job.CreationTimestamp.Time
	again := fmt.Sprintf("to run it again, `kubectl -n %s delete job %s`", job.Namespace, job.Name)
	member.Trouble = fmt.Sprintf("Job %s/%s has no pod", job.Namespace, job.Name)
	pods, err := scope.Cluster.Pods("").OwnedBy(ctx, job.UID)
	unended := false
	for _, pod := range pods {
		unended = unended || pod.Status.Phase != corev1.PodSucceeded && !diedWithNode(pod)
		switch health := kube.Judge(pod, 0, time.Now()); {
		case pod.Status.Phase == corev1.PodSucceeded:
			member.Trouble = "its Job has succeeded"
		case health.Hopeless != "":
			member.Trouble, member.Hopeless = fmt.Sprintf("pod %s/%s %s; %s", pod.Namespace, pod.Name, health.Hopeless, again), !diedWithNode(pod)
		default:
			member.Trouble = fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, cmp.Or(health.Why, "is running"))
		}
	}
	sameBoot := slices.Contains(job.Spec.Template.Spec.Containers[0].Env, corev1.EnvVar{Name: bootVariable, Value: member.Node.Status.NodeInfo.BootID})
	if !member.Outdated && (!unended || !sameBoot) {
		member.Asked, member.Trouble, member.Hopeless = time.Time{}, "", false
	}
	return err
}

func diedWithNode(pod *corev1.Pod) bool {
	for _, status := range pod.Status.ContainerStatuses {
		if exit := status.State.Terminated; exit != nil {
			return killedByReboot(int(exit.ExitCode))
		}
	}
	return false
}

// deleteJobs keeps the Job of a node that stays cordoned with its action under way: it is what prevents a second run.
func deleteJobs(ctx context.Context, scope pool.Scope, action config.NodeAction) (left []string, err error) {
	all, err := jobs(scope, action).List(ctx)
	for _, job := range all {
		node := scope.Nodes.ByName[job.Spec.Template.Spec.NodeName]
		switch {
		case job.Annotations[kube.RolloutAnnotation] != scope.Request.Owner.Name:
		case node != nil && node.Annotations[pool.ReplacingAnnotation] != "":
			left = append(left, fmt.Sprintf("Job %s/%s stays with node %s", job.Namespace, job.Name, node.Name))
		default:
			options := metav1.NewPreconditionDeleteOptions(string(job.UID))
			options.PropagationPolicy = new(metav1.DeletePropagationBackground)
			if failed := scope.Cluster.Typed.BatchV1().Jobs(job.Namespace).Delete(ctx, job.Name, *options); !apierrors.IsNotFound(failed) {
				err = errors.Join(err, failed)
			}
		}
	}
	return left, err
}
