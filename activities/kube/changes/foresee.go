package changes

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// AfterUndo returns an object as a step from NextUndo would leave it, and fails as that step would. It makes no request.
func (h History) AfterUndo(step Step, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	entry, err := draftUndo(h, Entry{Step: step}, live)
	if err != nil {
		return nil, err
	}
	return entry.Forward.onto(step.Target, live)
}
