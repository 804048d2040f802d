package sandbox

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
)

const (
	zonesAnnotation = "sandbox.test/zones"
	volumeName      = "data"
)

// Create creates objects, typed or unstructured, in a namespace. Cluster-scoped ones take the namespace "".
func (c *Cluster) Create(ctx context.Context, namespace string, objects ...runtime.Object) error {
	for _, object := range objects {
		if set, ok := object.(*appsv1.StatefulSet); ok && set.Annotations[zonesAnnotation] != "" {
			if err := c.createVolumes(ctx, namespace, set); err != nil {
				return err
			}
		}
		if err := c.create(ctx, namespace, object); err != nil {
			return err
		}
	}
	return nil
}

// Deploy is Create followed by WaitReady.
func (c *Cluster) Deploy(ctx context.Context, namespace string, objects ...runtime.Object) error {
	if err := c.Create(ctx, namespace, objects...); err != nil {
		return err
	}
	return c.WaitReady(ctx, namespace)
}

// SetImage changes the image of the container named app, as somebody other than Stagger would. The workload is
// written as "statefulset/NAME", "deployment/NAME" or "daemonset/NAME".
func (c *Cluster) SetImage(ctx context.Context, namespace, workload, image string) error {
	kind, name, _ := strings.Cut(workload, "/")
	patch := fmt.Appendf(nil, `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":%q}]}}}}`, image)
	_, err := c.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource(kind+"s")).Namespace(namespace).
		Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: "sandbox"})
	if err != nil {
		return fmt.Errorf("set the image of %s: %w", workload, err)
	}
	return nil
}

func (c *Cluster) create(ctx context.Context, namespace string, object runtime.Object) error {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		return err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	generic := &unstructured.Unstructured{Object: content}
	generic.SetGroupVersionKind(kinds[0])
	plural, _ := meta.UnsafeGuessKindToResource(kinds[0])
	_, err = c.Dynamic.Resource(plural).Namespace(namespace).Create(ctx, generic, metav1.CreateOptions{FieldManager: "sandbox"})
	if err != nil {
		return fmt.Errorf("create %s %s: %w", kinds[0].Kind, generic.GetName(), err)
	}
	return nil
}

// createVolumes creates each ordinal's claim, already bound to a volume that the scheduler can use in one zone only.
func (c *Cluster) createVolumes(ctx context.Context, namespace string, set *appsv1.StatefulSet) error {
	zones := strings.Split(set.Annotations[zonesAnnotation], ",")
	first := 0
	if set.Spec.Ordinals != nil {
		first = int(set.Spec.Ordinals.Start)
	}
	for i := range int(*set.Spec.Replicas) + len(zones) {
		claim := volumeClaim(fmt.Sprintf("%s-%s-%d", volumeName, set.Name, first+i))
		claim.Annotations = map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
		claim.Spec.VolumeName = namespace + "." + claim.Name
		if err := c.create(ctx, "", zonalVolume(claim, zones[i%len(zones)])); err != nil {
			return err
		}
		if err := c.create(ctx, namespace, &claim); err != nil {
			return err
		}
	}
	return nil
}

func volumeClaim(name string) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

func zonalVolume(claim corev1.PersistentVolumeClaim, zone string) *corev1.PersistentVolume {
	inZone := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
	}}
	return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}, Spec: corev1.PersistentVolumeSpec{
		AccessModes: claim.Spec.AccessModes,
		Capacity:    claim.Spec.Resources.Requests,
		PersistentVolumeSource: corev1.PersistentVolumeSource{
			CSI: &corev1.CSIPersistentVolumeSource{Driver: "sandbox.test", VolumeHandle: claim.Spec.VolumeName},
		},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{inZone}}},
	}}
}
