package kube

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/kube/cache"
)

// noteWrite tells the caches of a write that has succeeded, so that their readers wait until they show it. It reads the
// outcome from the response, here in the transport, so that no writer can forget it.
func (t *transport) noteWrite(request *http.Request, response *http.Response) error {
	if request.Method == http.MethodGet || response.StatusCode >= http.StatusMultipleChoices || request.URL.Query().Has("dryRun") {
		return nil
	}
	body, err := io.ReadAll(response.Body)
	response.Body.Close()
	if err != nil {
		return err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	object := answeredObject(body)
	write := cache.Write{
		Resource:  resourceOf(strings.TrimPrefix(request.URL.Path, strings.TrimSuffix(t.server.Path, "/"))),
		Namespace: object.Namespace, Name: object.Name, Labels: object.Labels,
		Version: cache.ParseVersion(object.ResourceVersion),
	}
	if request.Method == http.MethodDelete {
		if isDryRunDelete(request) {
			return nil
		}
		write.Removed = object.UID
		if _, rest, ok := strings.Cut(request.URL.Path, "/namespaces/"); ok && strings.Contains(rest, "/") {
			write.Namespace, _, _ = strings.Cut(rest, "/")
		}
	}
	t.wrote(write)
	return nil
}

// isDryRunDelete reports whether a deletion is a dry run. It looks in the body, where a deletion carries its options.
func isDryRunDelete(request *http.Request) bool {
	if request.GetBody == nil {
		return false
	}
	reader, err := request.GetBody()
	if err != nil {
		return false
	}
	defer reader.Close()
	body, _ := io.ReadAll(reader)
	var options metav1.DeleteOptions
	return decode(body, &options) && len(options.DryRun) > 0
}

// resourceOf reads /api/VERSION/[namespaces/NAME/]RESOURCE/... and /apis/GROUP/VERSION/[namespaces/NAME/]RESOURCE/...
func resourceOf(path string) schema.GroupResource {
	var resource schema.GroupResource
	parts := strings.Split(strings.Trim(path, "/"), "/")
	if parts[0] == "apis" && len(parts) > 1 {
		resource.Group, parts = parts[1], parts[1:]
	}
	switch {
	case len(parts) > 4 && parts[2] == "namespaces":
		resource.Resource = parts[4]
	case len(parts) > 2:
		resource.Resource = parts[2]
	}
	return resource
}

// answeredObject returns the metadata of the object in a response, or what a Status tells of it.
func answeredObject(body []byte) metav1.ObjectMeta {
	var status metav1.Status
	if kindOf(body) == "Status" {
		if decode(body, &status) && status.Details != nil {
			return metav1.ObjectMeta{Name: status.Details.Name, UID: status.Details.UID}
		}
		return metav1.ObjectMeta{}
	}
	var object metav1.PartialObjectMetadata
	decode(body, &object)
	return object.ObjectMeta
}

func kindOf(body []byte) string {
	if envelope, ok := protobufEnvelope(body); ok {
		return envelope.Kind
	}
	var kind metav1.TypeMeta
	_ = json.Unmarshal(body, &kind)
	return kind.Kind
}

// decode reads protobuf or JSON, and reports whether it could.
func decode(body []byte, into interface{ Unmarshal([]byte) error }) bool {
	if envelope, ok := protobufEnvelope(body); ok {
		return into.Unmarshal(envelope.Raw) == nil
	}
	return json.Unmarshal(body, into) == nil
}

func protobufEnvelope(body []byte) (runtime.Unknown, bool) {
	var envelope runtime.Unknown
	raw, ok := bytes.CutPrefix(body, []byte("k8s\x00"))
	ok = ok && envelope.Unmarshal(raw) == nil
	return envelope, ok
}
