package display

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/rollout"
)

// imageChange gives a Deployment's containers, or its initContainers, another image.
func imageChange(name, list, from, to string) rollout.Change {
	const text = "metadata:\n  name: %s\nspec:\n  %s:\n  - args:\n    - %[1]s\n    image: %[3]s\n    name: %[1]s\n"
	return rollout.Change{Target: "deployment/" + name, Before: fmt.Sprintf(text, name, list, from), After: fmt.Sprintf(text, name, list, to)}
}

func upgrades(names ...string) (changes []rollout.Change) {
	for _, name := range names {
		changes = append(changes, imageChange(name, "containers", "app:1", "app:2"))
	}
	return changes
}

func TestOnlyTheSameEditOfTheSameFieldIsFoldedAndOnlyInALongTier(t *testing.T) {
	groups := func(changes ...rollout.Change) (targets []string) {
		for _, diff := range foldDiffs(changes) {
			targets = append(targets, strings.ReplaceAll(strings.Join(diff.targets, " "), "deployment/", ""))
		}
		return targets
	}
	assert.Equal(t, []string{"a", "b", "c"}, groups(upgrades("a", "b", "c")...))
	assert.Equal(t, []string{"a b c", "older", "init"}, groups(append(upgrades("a", "b"),
		imageChange("older", "containers", "app:0", "app:2"), imageChange("init", "initContainers", "app:1", "app:2"), upgrades("c")[0])...))
}

func TestAFoldedDiffListsEveryTargetAndIsShownOnceForAFleet(t *testing.T) {
	f := forecast{diffs: map[string]string{}}
	changes := upgrades("checkout", "catalogue", "payments", "recommendations", "search")
	f.changes("cluster eu, tier web", changes)
	f.changes("cluster us, tier web", changes)

	text := f.lines.String()
	assert.Contains(t, text, `  The same change to 5 targets, shown for the first:
    deployment/checkout, deployment/catalogue, deployment/payments,
    deployment/recommendations, deployment/search
`)
	assert.Equal(t, 1, strings.Count(text, "image: app:2"))
	assert.Contains(t, text, "deployment/checkout, deployment/catalogue and 3 more change as in cluster eu, tier web")
}
