package starter

import (
	"context"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
)

// printPlan is `stagger status NAME -o plan`.
func (c *connection) printPlan(ctx context.Context, run remote.Run) error {
	if name, isAutoroll := remote.Autorolled(run.Name); isAutoroll {
		return fmt.Errorf("%s is an autoroll: `stagger status %s -o plan` prints the plan of its latest rollout", run.Name, name)
	}
	if err := c.ensureAnswers(run); err != nil {
		return err
	}
	stored, err := c.rollouts.Plan(ctx, run)
	if err != nil {
		return err
	}
	text, err := planYAML(stored)
	if err == nil {
		c.screen.Print(text)
	}
	return err
}

// planYAML writes a stored plan as a file that `stagger run` takes for the same plan. Comments and layout are not stored.
func planYAML(stored rollout.StoredPlan) (string, error) {
	given := stored.Plan
	dropFilledIn(given, stored.Digest)
	var text strings.Builder
	if stored.Cluster != "" {
		fmt.Fprintf(&text, "# It ran in cluster %s. Without --context, it rolls whichever cluster is the default.\n", rollout.Plain(stored.Cluster))
	}
	if given.Command != "" {
		fmt.Fprintf(&text, "# It is run with a command: stagger run PLAN -- %s ...\n", rollout.Plain(rollout.CommandProgram(given.Command)))
		given.Command = ""
	}
	encoded, err := given.Encode()
	if err != nil {
		return "", err
	}
	// JSON is YAML, and a node keeps the order of its fields.
	var document yaml.Node
	if err := yaml.Unmarshal(encoded, &document); err != nil {
		return "", err
	}
	if err := unfold(&document); err != nil {
		return "", err
	}
	encoder := yaml.NewEncoder(display.EscapeJSON(&text))
	encoder.SetIndent(2)
	err = encoder.Encode(&document)
	return text.String(), err
}

// dropFilledIn takes out the requiredRollout that a worker gives to each tier that something follows, until the plan has the digest
// of the one that was given. If it never has, some of them were the user's own, and all stay.
func dropFilledIn(stored plan.Plan, digest string) {
	var dropped []*plan.Workloads
	for _, tier := range stored.Tiers {
		if tier.Workloads != nil && tier.Workloads.RequiredRollout == "full" && digestOnceRead(stored) != digest {
			tier.Workloads.RequiredRollout = ""
			dropped = append(dropped, tier.Workloads)
		}
	}
	if digestOnceRead(stored) != digest {
		for _, workloads := range dropped {
			workloads.RequiredRollout = "full"
		}
	}
}

// digestOnceRead is the digest that a plan has after it has been written and read again. On its way through Temporal, the JSON of
// its patches and manifests may have been escaped differently.
func digestOnceRead(stored plan.Plan) string {
	// A plan that fails here has no digest to match.
	text, _ := stored.Encode()
	read, _ := plan.Decode(text)
	return read.Digest()
}

// unfold turns JSON's braces and quotes into YAML's usual style. A string that isn't safe to print keeps its double quotes, within
// which it can be escaped.
func unfold(node *yaml.Node) error {
	if node.Tag == "!!str" {
		if oneLine := strings.ReplaceAll(node.Value, "\n", ""); oneLine != rollout.Plain(oneLine) {
			return nil
		}
		return node.Encode(node.Value)
	}
	node.Style = 0
	for _, child := range node.Content {
		if err := unfold(child); err != nil {
			return err
		}
	}
	return nil
}
