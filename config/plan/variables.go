package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"stagger.dev/stagger/config/strict"
)

// variable matches ${...}, and an opening that is never closed. ${1} is left alone: it belongs to PromQL's label_replace.
var variable = regexp.MustCompile(`\$\{(?:[^}\d][^}]*)?(?:\}|$)`)

// Fill replaces ${cluster} and ${labels.KEY} in a text. Each value goes through escape, with the offset of its variable,
// which may quote or refuse it.
func Fill(text, cluster string, labels map[string]string, escape func(value string, offset int) (string, error)) (string, error) {
	var out strings.Builder
	copied := 0
	for _, match := range variable.FindAllStringIndex(text, -1) {
		start, end := match[0], match[1]
		reference := text[start:end]
		value, err := lookUp(reference, cluster, labels)
		if err != nil {
			return "", err
		}
		escaped, err := escape(value, start)
		if err != nil {
			return "", fmt.Errorf("%s of cluster %s: %w", reference, cluster, err)
		}
		out.WriteString(text[copied:start] + escaped)
		copied = end
	}
	return out.String() + text[copied:], nil
}

// lookUp gives the value of one variable.
func lookUp(reference, cluster string, labels map[string]string) (string, error) {
	key, err := labelOf(reference)
	if err != nil || key == "" {
		return cluster, err
	}
	value, ok := labels[key]
	if !ok {
		return "", fmt.Errorf("cluster %s has no label %q for %s; add it to the cluster in the settings", cluster, key, reference)
	}
	return value, nil
}

// labelOf gives the key in ${labels.KEY}, or "" for ${cluster}.
func labelOf(reference string) (string, error) {
	if reference == "${cluster}" {
		return "", nil
	}
	rest, isLabel := strings.CutPrefix(reference, "${labels.")
	key, closed := strings.CutSuffix(rest, "}")
	if !isLabel || !closed || len(validation.IsQualifiedName(key)) > 0 {
		return "", fmt.Errorf("%s is not a known variable; use ${cluster} or ${labels.KEY}", strict.Quote(reference))
	}
	return key, nil
}

// checkVariables refuses each variable in a text that is not known.
func checkVariables(at strict.Field, text string) {
	for _, reference := range variable.FindAllString(text, -1) {
		if _, err := labelOf(reference); err != nil {
			at.Refuse("%v", err)
		}
	}
}

// withStandIns fills each variable with a value that is valid in any name, so that the rest can be judged.
func withStandIns(text string) string { return variable.ReplaceAllLiteralString(text, "1") }

// checkVariables refuses the unknown variables in every text that Expand would fill in.
func (t Tier) checkVariables(at strict.Field) {
	t.rewritten(at, func(at strict.Field, text string) string {
		checkVariables(at, text)
		return text
	})
}

// Expand returns a copy of the tier for one cluster, with ${cluster} and ${labels.KEY} filled into the text of its
// Spec. Patches, manifests and holds stay as they are.
func (t Tier) Expand(cluster string, labels map[string]string) (Tier, error) {
	var failure error
	expanded := t.rewritten(strict.Field{}, func(_ strict.Field, text string) string {
		filled, err := Fill(text, cluster, labels, requireFitForName)
		failure = cmp.Or(failure, err)
		return filled
	})
	if failure != nil {
		return Tier{}, fmt.Errorf("tier %s: %w", t.Name, failure)
	}
	return expanded, nil
}

// requireFitForName keeps a value from changing what a selector means, or from emptying a field into its default.
func requireFitForName(value string, _ int) (string, error) {
	if value == "" || strings.ContainsAny(value, ",=!()<> \t\r\n") {
		return "", fmt.Errorf("%s can't stand in a name or a selector; change it in the settings", strict.Quote(value))
	}
	return value, nil
}
