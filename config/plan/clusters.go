package plan

import (
	"fmt"
	"strings"
	"unicode"

	k8slabels "k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/config/strict"
)

// IsSelector reports whether a term of extendTo or clusters is a label selector. A bare word is a cluster's name.
func IsSelector(term string) bool { return strings.ContainsAny(term, "=!(<>") }

// MatchesCluster reports whether a term of extendTo or clusters takes in a cluster.
func MatchesCluster(term, name string, labels map[string]string) (bool, error) {
	if !IsSelector(term) {
		return term == name, nil
	}
	selector, err := k8slabels.Parse(term)
	if err != nil {
		return false, fmt.Errorf("%s is not a label selector such as region=eu: %w", strict.Quote(term), err)
	}
	return selector.Matches(k8slabels.Set(labels)), nil
}

// checkClusterTerms refuses a term that is neither a name nor a selector.
func checkClusterTerms(at strict.Field, terms []string) {
	for i, term := range terms {
		_, err := MatchesCluster(term, "", nil)
		isNameWithSpace := !IsSelector(term) && strings.ContainsFunc(term, unicode.IsSpace)
		switch {
		case strings.Contains(term, "${"):
			at.Index(i).Refuse("${...} is not filled in here")
		case err != nil:
			at.Index(i).Refuse("%v", err)
		case term == "", isNameWithSpace, strings.ContainsFunc(term, unicode.IsControl):
			at.Index(i).Refuse("%s is neither a cluster's name nor a label selector", strict.Quote(term))
		}
	}
}
