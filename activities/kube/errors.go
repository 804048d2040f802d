package kube

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"stagger.dev/stagger/rollout"
)

// maxCause bounds a message from the API server, which may quote a whole object.
const maxCause = 2000

// Permanent returns the failure that err stands for, or nil if it is an outage to wait out. Refused permissions, invalid
// requests and kinds or namespaces that don't exist are permanent. Refused credentials, throttling, server errors,
// conflicts and network errors are not.
func Permanent(err error) *rollout.Failure {
	if failure, ok := errors.AsType[*rollout.Failure](err); ok {
		return failure
	}
	if meta.IsNoMatchError(err) {
		return rollout.Fail("", "%v: check the kind, or install its CustomResourceDefinition", err)
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return nil
	}
	cause := rollout.Clip(err.Error(), maxCause)
	details := status.ErrStatus.Details
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil
	case apierrors.IsForbidden(err) && strings.Contains(status.ErrStatus.Message, " cannot "):
		// The server's message names the user, the verb, the resource and the namespace.
		return rollout.Fail("", "%s; grant that permission", cause)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err),
		apierrors.IsRequestEntityTooLargeError(err), apierrors.IsMethodNotSupported(err), apierrors.IsUnsupportedMediaType(err):
		return rollout.Fail("", "%s", cause)
	case apierrors.IsNotFound(err) && details != nil && details.Kind == "namespaces":
		return rollout.Fail("", "%s; create that namespace", cause)
	}
	return nil
}

// RefuseIfPermanent adds a permanent error to a preview's problems. It returns any other error, which is an outage.
func RefuseIfPermanent(preview *rollout.Preview, err error) error {
	if failure := Permanent(err); failure != nil {
		preview.Refuse("%s", failure.Error())
		return nil
	}
	return err
}
