package changes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// application is one write of a manifest, or the dry run of one.
type application struct {
	client dynamic.ResourceInterface
	// live is nil if the object doesn't exist.
	live, manifest *unstructured.Unstructured
	dryRun         []string
}

func (e Edit) application(c *kube.Cluster, target Target, live *unstructured.Unstructured, dryRun ...string) (application, error) {
	a := application{client: target.client(c), live: live, manifest: &unstructured.Unstructured{}, dryRun: dryRun}
	if err := a.manifest.UnmarshalJSON(e.Manifest); err != nil {
		return a, rollout.Fail(target.String(), "its manifest can't be read: %v", err)
	}
	if live != nil {
		carryOver(live, a.manifest, e.KeepReplicas)
	}
	return a, nil
}

// apply gives an object its manifest. Unless it is a dry run, it fails with a conflict if the object is no longer live.
func (e Edit) apply(ctx context.Context, c *kube.Cluster, target Target, live *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
	a, err := e.application(c, target, live, dryRun...)
	if err != nil {
		return nil, err
	}
	if live != nil && needsMerge(live) {
		return a.merge(ctx)
	}
	object, err := a.patch(ctx, types.ApplyPatchType, rollout.Pack(a.manifest.Object))
	// The API server reports a manifest that doesn't fit the schema as a fault of its own, which no waiting mends.
	misfits := err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
	switch {
	case !misfits:
		return object, err
	case !strings.Contains(err.Error(), "duplicate entries for key"):
		return nil, rollout.Fail(target.String(), "%s", rollout.Clip(err.Error(), 2000))
	case live == nil:
		return a.create(ctx)
	}
	return a.merge(ctx)
}

func (a application) merge(ctx context.Context) (*unstructured.Unstructured, error) {
	patch, err := jsonpatch.CreateMergePatch(rollout.Pack(a.live.Object), rollout.Pack(merged(a.live, a.manifest).Object))
	if err != nil {
		return nil, err
	}
	return a.patch(ctx, types.MergePatchType, patch)
}

func (a application) patch(ctx context.Context, kind types.PatchType, document []byte) (_ *unstructured.Unstructured, err error) {
	options := metav1.PatchOptions{FieldManager: kube.FieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: a.dryRun}
	if kind == types.ApplyPatchType {
		options.Force = new(true)
	}
	if len(a.dryRun) == 0 {
		if document, err = onlyAtVersion(document, a.live); err != nil {
			return nil, err
		}
	}
	return a.client.Patch(ctx, a.manifest.GetName(), kind, document, options)
}

func (a application) create(ctx context.Context) (*unstructured.Unstructured, error) {
	options := metav1.CreateOptions{FieldManager: kube.FieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: a.dryRun}
	return a.client.Create(ctx, a.manifest, options)
}

// tryManifest is the dry run of a manifest.
func (e Edit) tryManifest(ctx context.Context, c *kube.Cluster, target Target, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	after, err := e.apply(ctx, c, target, live, metav1.DryRunAll)
	immutable := immutableFields(err)
	if live == nil || !e.Replace {
		if len(immutable) > 0 {
			return nil, refuseImmutable(target, immutable)
		}
		return after, err
	}
	if err != nil && len(immutable) == 0 {
		return nil, err
	}
	anew, err := e.application(c, target, nil, metav1.DryRunAll)
	if err != nil {
		return nil, err
	}
	// The API server finds the name taken only after it has validated and admitted the object.
	if _, err := anew.create(ctx); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	if len(immutable) > 0 {
		after = merged(live, anew.manifest)
	}
	return after, nil
}

// immutableFields names the fields that a write was refused for because they can't change.
func immutableFields(err error) (fields []string) {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || status.ErrStatus.Details == nil {
		return nil
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		if strings.HasSuffix(cause.Message, "field is immutable") && !slices.Contains(fields, cause.Field) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

// refuseImmutable stands in for the API server's refusal, which quotes the whole value before it gives the reason.
func refuseImmutable(target Target, fields []string) *rollout.Failure {
	remedy := "give the object another name, or delete it first"
	if target.IsJob() {
		remedy = "give the Job another name or a generateName, or the annotation " + ReplaceAnnotation + ": " + ReplaceForce
	}
	return rollout.Fail(target.String(), "the manifest changes %s, which is immutable; %s", rollout.Enumerate(fields, 3), remedy)
}

// The annotation, and its value, by which krane is asked to delete an object and to create it again.
const (
	ReplaceAnnotation = "krane.shopify.io/deploy-method-override"
	ReplaceForce      = "replace-force"
)

// makeWay deletes the object that an entry replaces, and waits for nothing: a finalizer makes it an outage.
func (l Ledger) makeWay(ctx context.Context, entry Entry) error {
	options := metav1.NewPreconditionDeleteOptions(string(entry.Replaces))
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	if err := entry.Target.client(l.cluster).Delete(ctx, entry.Target.Name, *options); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	left, err := entry.Target.Get(ctx, l.cluster)
	if left != nil {
		return fmt.Errorf("the earlier one is still being deleted, and has the finalizers %v", left.GetFinalizers())
	}
	return err
}
