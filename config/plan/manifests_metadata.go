package plan

import (
	"bytes"
	"encoding/json"
	"strings"
)

// manifestHead is the metadata of a manifest, as far as a plan looks at it. An annotation that is no text is left for the
// API server to refuse.
type manifestHead struct {
	Metadata struct {
		Name        string
		Annotations map[string]string
	}
}

func (m Manifest) head() (head manifestHead) {
	_ = json.Unmarshal(m.Object, &head)
	return head
}

// generatesName reports whether the object gets a new name in each run. Traits asks often, so it first looks for the word.
func (m Manifest) generatesName() bool {
	return bytes.Contains(m.Object, []byte(`"generateName"`)) && m.head().Metadata.Name == "" && !m.IsHook()
}

// IsHook reports whether the object has a Hook.
func (m Manifest) IsHook() bool {
	_, isHook := m.Hook()
	return isHook
}

// Hook is the annotation by which Helm or Argo CD creates an object at a moment of its own. Stagger never applies one.
type Hook struct{ Annotation, Events string }

// Hook returns the object's hook annotation, if it has one.
func (m Manifest) Hook() (hook Hook, isHook bool) {
	if !bytes.Contains(m.Object, []byte(`/hook"`)) {
		return hook, false
	}
	annotations := m.head().Metadata.Annotations
	for _, key := range []string{"argocd.argoproj.io/hook", "helm.sh/hook"} {
		if events, has := annotations[key]; has && !hook.PartOfDeploy() {
			hook = Hook{Annotation: key, Events: events}
			isHook = true
		}
	}
	return hook, isHook
}

// PartOfDeploy reports whether the hook's tool may run it for an install or an upgrade, which would be incomplete without it.
func (h Hook) PartOfDeploy() bool {
	for event := range strings.SplitSeq(h.Events, ",") {
		switch strings.ToLower(strings.TrimSpace(event)) {
		case "", "pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success", "test-failure":
		case "predelete", "postdelete", "syncfail", "skip":
		default:
			return true
		}
	}
	return false
}

func (h Hook) String() string { return h.Annotation + ": " + h.Events }
