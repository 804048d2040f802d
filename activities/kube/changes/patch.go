package changes

import (
	"encoding/json"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

// Patch is a merge patch. Unlike a JSON Patch, it does no harm when it is applied twice.
type Patch struct {
	Strategic bool            `json:"strategic,omitempty"`
	Data      json.RawMessage `json:"data"`
}

// between returns the patch that turns one state of a target into another. It prefers a strategic merge, which leaves
// alone what others change in the same list meanwhile.
func between(target Target, from, to *unstructured.Unstructured) (*Patch, error) {
	if patch := strategicBetween(target, from, to); patch != nil {
		return patch, nil
	}
	data, err := jsonpatch.CreateMergePatch(declared(from), declared(to))
	if err != nil {
		return nil, fmt.Errorf("compare two states of %s: %w", target, err)
	}
	return &Patch{Data: data}, nil
}

// strategicBetween is between as a strategic merge. It returns nil for a custom kind, or if the patch doesn't work.
func strategicBetween(target Target, from, to *unstructured.Unstructured) *Patch {
	schema, err := scheme.Scheme.New(target.kind())
	if err != nil {
		return nil
	}
	wanted := declared(to)
	data, err := strategicpatch.CreateTwoWayMergePatch(declared(from), wanted, schema)
	if err != nil {
		return nil
	}
	// A strategic merge garbles lists whose keys repeat, such as one port over both TCP and UDP, so it is tried out.
	patch := &Patch{Strategic: true, Data: data}
	if result, err := patch.onto(target, from); err != nil || !jsonpatch.Equal(declared(result), wanted) {
		return nil
	}
	return patch
}

// onto returns an object as the patch would leave it. A nil patch changes nothing.
func (p *Patch) onto(target Target, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if p == nil {
		return object, nil
	}
	data, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if schema, unknown := scheme.Scheme.New(target.kind()); p.Strategic && unknown == nil {
		data, err = strategicpatch.StrategicMergePatch(data, p.Data, schema)
	} else {
		data, err = jsonpatch.MergePatch(data, p.Data)
	}
	if err != nil {
		return nil, fmt.Errorf("patch %s: %w", target, err)
	}
	var patched unstructured.Unstructured
	return &patched, patched.UnmarshalJSON(data)
}

func (p *Patch) kind() types.PatchType {
	if p.Strategic {
		return types.StrategicMergePatchType
	}
	return types.MergePatchType
}

// onlyAtVersion makes a patch or a manifest apply only to this very version of an object, if there is one.
func onlyAtVersion(document []byte, live *unstructured.Unstructured) ([]byte, error) {
	if live == nil {
		return document, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(document, &fields); err != nil {
		return nil, err
	}
	metadata := map[string]json.RawMessage{}
	if len(fields["metadata"]) > 0 {
		if err := json.Unmarshal(fields["metadata"], &metadata); err != nil {
			return nil, err
		}
	}
	var err error
	metadata["resourceVersion"] = fmt.Appendf(nil, "%q", live.GetResourceVersion())
	if fields["metadata"], err = json.Marshal(metadata); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}
