package kube_test

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// oneNode is a client of one stored node. Like the API server, it takes a patch's resourceVersion as a precondition.
type oneNode struct {
	stored  *corev1.Node
	patches []string
}

func newNode() *oneNode {
	return &oneNode{stored: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: "1", Annotations: map[string]string{"ours": "x", "theirs": "y"}},
		Status:     corev1.NodeStatus{Images: []corev1.ContainerImage{{Names: []string{"app"}}}},
	}}
}

func (n *oneNode) advance() {
	version, _ := strconv.Atoi(n.stored.ResourceVersion)
	n.stored.ResourceVersion = strconv.Itoa(version + 1)
}

func (n *oneNode) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Node, error) {
	if name != n.stored.Name {
		return nil, apierrors.NewNotFound(corev1.Resource("nodes"), name)
	}
	return n.stored.DeepCopy(), nil
}

func (n *oneNode) Patch(_ context.Context, name string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string) (*corev1.Node, error) {
	n.patches = append(n.patches, string(patch))
	data, err := jsonpatch.MergePatch(rollout.Pack(n.stored), patch)
	if err != nil {
		return nil, err
	}
	patched, err := rollout.Unpack[*corev1.Node](data)
	if err != nil {
		return nil, err
	}
	if patched.ResourceVersion != n.stored.ResourceVersion {
		return nil, apierrors.NewConflict(corev1.Resource("nodes"), name, errors.New("it has been modified"))
	}
	n.stored = patched
	n.advance()
	return patched, nil
}

func cordon(node *corev1.Node) { node.Spec.Unschedulable = true }

func TestAPatchHasOnlyTheEditAndTheVersionThatWasJudged(t *testing.T) {
	client := newNode()
	trimmed := client.stored.DeepCopy()
	trimmed.Status.Images = nil

	require.NoError(t, kube.PatchIfUnchanged(t.Context(), client, trimmed, cordon))

	assert.Equal(t, []string{`{"metadata":{"resourceVersion":"1"},"spec":{"unschedulable":true}}`}, client.patches)
	assert.False(t, trimmed.Spec.Unschedulable, "the judged object may be a cache's")
}

func TestAnObjectThatHasChangedIsPatchedOnlyByACallerWithNoVersion(t *testing.T) {
	client := newNode()
	judged := client.stored.DeepCopy()
	client.advance()

	assert.True(t, apierrors.IsConflict(kube.PatchIfUnchanged(t.Context(), client, judged, cordon)))
	assert.False(t, client.stored.Spec.Unschedulable)

	judged.ResourceVersion = ""
	require.NoError(t, kube.PatchIfUnchanged(t.Context(), client, judged, cordon))
	assert.True(t, client.stored.Spec.Unschedulable)
}

func TestRemovingTheLastAnnotationOfACopySparesThoseThatItLacks(t *testing.T) {
	client := newNode()
	trimmed := client.stored.DeepCopy()
	delete(trimmed.Annotations, "theirs")

	require.NoError(t, kube.PatchIfUnchanged(t.Context(), client, trimmed, func(node *corev1.Node) { delete(node.Annotations, "ours") }))

	assert.Equal(t, map[string]string{"theirs": "y"}, client.stored.Annotations)
}

func TestALiveEditIsMadeAgainAfterAConflictAndSendsNothingIfItChangesNothing(t *testing.T) {
	client := newNode()
	var versions []string
	wrote, err := kube.EditLive(t.Context(), client, "a", func(node *corev1.Node) {
		versions = append(versions, node.ResourceVersion)
		if len(versions) == 1 {
			client.advance()
		}
		cordon(node)
	})
	require.NoError(t, err)
	assert.True(t, wrote)
	assert.Equal(t, []string{"1", "2"}, versions)

	wrote, err = kube.EditLive(t.Context(), client, "a", cordon)
	require.NoError(t, err)
	assert.False(t, wrote)
	assert.Len(t, client.patches, 2)

	_, err = kube.EditLive(t.Context(), client, "absent", cordon)
	assert.True(t, apierrors.IsNotFound(err))
}
