package plan

import (
	"maps"
	"slices"
	"strings"
)

// isSecret reports whether an object is a Secret of the core API, or a list of them.
func isSecret(object map[string]any) bool {
	kind := strings.ToLower(textAt(object, "kind"))
	hasSecretKind := kind == "secret" || kind == "secretlist"
	isCore := !strings.Contains(strings.TrimPrefix(textAt(object, "apiVersion"), "core/"), "/")
	return isCore && hasSecretKind
}

// wrapsSecret finds a Secret inside another object, at any depth. A mere reference to one has no data, and passes.
func wrapsSecret(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		hasData := value["data"] != nil || value["stringData"] != nil || value["items"] != nil
		if isSecret(value) && hasData {
			return true
		}
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), wrapsSecret)
	case []any:
		return slices.ContainsFunc(value, wrapsSecret)
	}
	return false
}
