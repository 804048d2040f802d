package referee

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A Rule is a promise about a timeline. Judge says what it saw, or returns how the promise was broken.
type Rule struct {
	Name  string
	Judge func(Timeline) (seen string, broken error)
}

// A Finding is one rule's result.
type Finding struct {
	Rule, Seen string
	Broken     error
}

// A Verdict is the result of each rule.
type Verdict []Finding

// Judge applies rules to the timeline.
func (t Timeline) Judge(rules ...Rule) Verdict {
	var verdict Verdict
	for _, rule := range rules {
		seen, broken := rule.Judge(t)
		verdict = append(verdict, Finding{rule.Name, seen, broken})
	}
	return verdict
}

// Require fails the test, and shows the timeline, unless every rule holds.
func (t Timeline) Require(tb testing.TB, rules ...Rule) {
	tb.Helper()
	if verdict := t.Judge(rules...); !verdict.Passed() {
		tb.Fatalf("the referee saw a rule broken:\n%s\n%s", verdict, t)
	}
}

// Passed reports whether every rule held.
func (v Verdict) Passed() bool {
	return !slices.ContainsFunc(v, func(f Finding) bool { return f.Broken != nil })
}

// String gives a line per rule.
func (v Verdict) String() string {
	var text strings.Builder
	for _, finding := range v {
		if finding.Broken != nil {
			fmt.Fprintf(&text, "✗ %s: %v\n", finding.Rule, finding.Broken)
		} else {
			fmt.Fprintf(&text, "✓ %s: %s\n", finding.Rule, finding.Seen)
		}
	}
	return text.String()
}

// podRule fails when a selector matches no pod, so that a typing mistake can't make a rule hold.
func podRule(name string, judge func(Timeline) (string, error), selectors ...string) Rule {
	return Rule{name, func(t Timeline) (string, error) {
		for _, selector := range selectors {
			selects := parse(selector)
			if !slices.ContainsFunc(t, func(e Event) bool { return e.Resource == "pods" && selects(e.Object.GetLabels()) }) {
				return "", fmt.Errorf("the selector %q matches no pod", selector)
			}
		}
		return judge(t)
	}}
}
