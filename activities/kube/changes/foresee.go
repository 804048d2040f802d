package changes

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// AfterUndo returns an object as an operation from NextUndo would leave it, and fails as that operation would. It makes no request.
func (h History) AfterUndo(operation Operation, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	entry, err := draftUndo(h, Entry{Operation: operation}, live)
	if err != nil {
		return nil, err
	}
	return entry.Forward.onto(operation.Target, live)
}
