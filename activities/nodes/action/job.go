package action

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
)

func (a Action) jobNamespace() string {
	return cmp.Or(a.Job.Namespace, a.scope.Cluster.LockNamespace)
}

// jobName names a member's Job. It is the same for every attempt, so the Job's existence is the claim on the node.
func (a Action) jobName(member string) string {
	return kube.ObjectName("stagger", a.Name+"-"+member)
}

func (a Action) jobs() cache.Cache[*batchv1.Job] {
	all := kube.Builtin[*batchv1.Job](a.scope.Cluster, batchv1.SchemeGroupVersion.WithResource("jobs"), a.jobNamespace())
	return all.Only(drain.ActionLabel + "=" + drain.ActionComponent)
}

// checkJob checks the rights for the action's Job, and tries one as a dry run.
func (a Action) checkJob(ctx context.Context, node *corev1.Node, member string) ([]string, error) {
	need := kube.Need{Verbs: "create list watch delete", Resource: "jobs.batch", Namespace: a.jobNamespace()}
	missing, err := a.scope.Cluster.Missing(ctx, need)
	if err != nil || len(missing) > 0 {
		return missing, err
	}
	return nil, a.createJob(ctx, node, member, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func (a Action) createJob(ctx context.Context, node *corev1.Node, member string, options metav1.CreateOptions) error {
	_, err := a.scope.Cluster.Typed.BatchV1().Jobs(a.jobNamespace()).Create(ctx, a.newJob(node, member), options)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create the Job of node action %s for %s: %w", a.Name, node.Name, err)
	}
	return nil
}

// newJob returns a Job that runs the action once, on the node, with the host in its reach.
func (a Action) newJob(node *corev1.Node, member string) *batchv1.Job {
	labels := map[string]string{kube.ManagedByLabel: kube.FieldManager, drain.ActionLabel: drain.ActionComponent}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Name: a.jobName(member), Labels: labels,
			Annotations: map[string]string{kube.RolloutAnnotation: a.scope.Request.Owner.Name},
		},
		Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec: corev1.PodSpec{
				NodeName: node.Name, HostPID: true, RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: a.Job.ServiceAccount,
				Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
				Volumes:     []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}},
				Containers: []corev1.Container{{
					Name: "action", Image: a.Job.Image, Command: a.Job.Command, Env: a.environment(node),
					SecurityContext: &corev1.SecurityContext{Privileged: new(true)},
					VolumeMounts:    []corev1.VolumeMount{{Name: "host", MountPath: "/host"}},
				}},
			},
		}},
	}
}

// readJob adds to a member what its Job shows, if it has one.
func (a Action) readJob(ctx context.Context, member *pool.Member, startedFor string) error {
	job, err := a.jobs().Get(ctx, a.jobName(startedFor))
	if job == nil {
		return err
	}
	pods, err := a.scope.Cluster.Pods("").OwnedBy(ctx, job.UID)
	if err != nil {
		return err
	}
	noteJob(member, job, pods, time.Now())
	return nil
}

// noteJob adds to a member what its Job and that Job's pods show.
func noteJob(member *pool.Member, job *batchv1.Job, pods []*corev1.Pod, now time.Time) {
	if !member.Outdated && jobEnded(job, pods, member.Node) {
		return
	}
	member.Asked = job.CreationTimestamp.Time
	member.Trouble = fmt.Sprintf("Job %s/%s has no pod", job.Namespace, job.Name)
	advice := fmt.Sprintf("to run it again, `kubectl -n %s delete job %s`", job.Namespace, job.Name)
	for _, pod := range pods {
		switch health := kube.Judge(pod, 0, now); {
		case pod.Status.Phase == corev1.PodSucceeded:
			member.Trouble = "its Job has succeeded"
		case health.Hopeless != "":
			member.Trouble = fmt.Sprintf("pod %s/%s %s; %s", pod.Namespace, pod.Name, health.Hopeless, advice)
			member.Hopeless = !diedWithNode(pod)
		default:
			member.Trouble = fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, cmp.Or(health.Why, "is running"))
		}
	}
}

// jobEnded reports whether the node has rebooted since the Job was made, or none of its pods is running or has failed.
func jobEnded(job *batchv1.Job, pods []*corev1.Pod, node *corev1.Node) bool {
	thisBoot := corev1.EnvVar{Name: bootVariable, Value: node.Status.NodeInfo.BootID}
	rebooted := !slices.Contains(job.Spec.Template.Spec.Containers[0].Env, thisBoot)
	runsOrFailed := func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodSucceeded && !diedWithNode(pod) }
	return rebooted || !slices.ContainsFunc(pods, runsOrFailed)
}

// diedWithNode reports whether the pod may have been ended by the reboot that it asked for.
func diedWithNode(pod *corev1.Pod) bool {
	for _, status := range pod.Status.ContainerStatuses {
		if exit := status.State.Terminated; exit != nil {
			return killedByReboot(int(exit.ExitCode))
		}
	}
	return false
}

// deleteJobs deletes the rollout's Jobs. It keeps that of a node which stays cordoned with its action under way, since
// the Job is what prevents a second run.
func (a Action) deleteJobs(ctx context.Context) (left []string, err error) {
	all, err := a.jobs().List(ctx)
	for _, job := range all {
		if job.Annotations[kube.RolloutAnnotation] != a.scope.Request.Owner.Name {
			continue
		}
		node := a.scope.Nodes.ByName[job.Spec.Template.Spec.NodeName]
		if node != nil && node.Annotations[pool.ReplacingAnnotation] != "" {
			left = append(left, fmt.Sprintf("Job %s/%s stays with node %s", job.Namespace, job.Name, node.Name))
			continue
		}
		err = errors.Join(err, deleteJob(ctx, a.scope.Cluster, job))
	}
	return left, err
}

func deleteJob(ctx context.Context, cluster *kube.Cluster, job *batchv1.Job) error {
	options := metav1.NewPreconditionDeleteOptions(string(job.UID))
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	err := cluster.Typed.BatchV1().Jobs(job.Namespace).Delete(ctx, job.Name, *options)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
