package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Mutation edits the spec of an object that is being admitted. An error denies the request.
type Mutation func(spec map[string]any, dryRun bool) error

// Mutate serves a mutating admission webhook on loopback until the test ends. The API server calls it for each creation
// and update of some resources in a namespace.
func (c *Cluster) Mutate(tb testing.TB, namespace string, mutation Mutation, resources ...string) {
	tb.Helper()
	webhook := &mutator{mutation: mutation}
	server := httptest.NewTLSServer(webhook)
	tb.Cleanup(server.Close)

	rule := func(resources ...string) registrationv1.RuleWithOperations {
		return registrationv1.RuleWithOperations{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: resources},
		}
	}
	configurations := c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	created, err := configurations.Create(tb.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: namespace + "-"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:                    "mutate.sandbox.test",
			ClientConfig:            registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: encodeCertificate(server.Certificate().Raw)},
			Rules:                   []registrationv1.RuleWithOperations{rule(resources...), rule(probeResource)},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			TimeoutSeconds:          new(int32(30)),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = configurations.Delete(context.Background(), created.Name, metav1.DeleteOptions{}) })

	// The API server takes a moment to notice a webhook.
	require.NoError(tb, Until(tb.Context(), func(ctx context.Context) error {
		probe := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := c.Client.CoreV1().ServiceAccounts(namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && !webhook.probed.Load() {
			return errors.New("the webhook has not been called yet")
		}
		return err
	}))
}

// DenyEvictions serves a webhook that denies the evictions of a namespace with a status code, until allow is called.
func (c *Cluster) DenyEvictions(tb testing.TB, namespace string, code int32, message string) (allow func()) {
	tb.Helper()
	var allowed atomic.Bool
	c.Mutate(tb, namespace, func(map[string]any, bool) error {
		if allowed.Load() {
			return nil
		}
		return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message}}
	}, "pods/eviction")
	return func() { allowed.Store(true) }
}

const probeResource = "serviceaccounts"

type mutator struct {
	mutation Mutation
	probed   atomic.Bool
}

func (m *mutator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request := review.Request
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if request.Resource.Resource == probeResource {
		m.probed.Store(true)
	} else if patch, err := m.patchFor(request); err != nil {
		review.Response.Allowed, review.Response.Result = false, &metav1.Status{Message: err.Error()}
		if denial, ok := errors.AsType[*apierrors.StatusError](err); ok {
			review.Response.Result = &denial.ErrStatus
		}
	} else if patch != nil {
		review.Response.Patch, review.Response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

func (m *mutator) patchFor(request *admissionv1.AdmissionRequest) ([]byte, error) {
	var object struct{ Spec map[string]any }
	if err := json.Unmarshal(request.Object.Raw, &object); err != nil {
		return nil, err
	}
	if err := m.mutation(object.Spec, request.DryRun != nil && *request.DryRun); err != nil || object.Spec == nil {
		return nil, err
	}
	return json.Marshal([]map[string]any{{"op": "replace", "path": "/spec", "value": object.Spec}})
}

// StoreAs is the mutation that replaces each value that is exactly sent, such as an image, with stored.
func StoreAs(sent, stored string) Mutation {
	var rewrite func(value any) any
	rewrite = func(value any) any {
		switch value := value.(type) {
		case map[string]any:
			for key := range value {
				value[key] = rewrite(value[key])
			}
		case []any:
			for i := range value {
				value[i] = rewrite(value[i])
			}
		case string:
			if value == sent {
				return stored
			}
		}
		return value
	}
	return func(spec map[string]any, _ bool) error {
		rewrite(spec)
		return nil
	}
}
