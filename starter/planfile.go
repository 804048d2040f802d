package starter

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// planFile is a decoded plan, and the text of it that a worker is given.
type planFile struct {
	plan.Plan
	text string
}

// readPlan reads a plan from a file, or with "-" from standard input. The text stays the user's own, so that the lines
// in a worker's messages are theirs, unless manifests were inlined or JSON can't carry it.
func readPlan(cmd *cobra.Command, path string) (planFile, error) {
	var text []byte
	var err error
	if path == "-" {
		path = "standard input"
		text, err = readBounded(cmd.InOrStdin())
	} else {
		text, err = readFile(path)
	}
	if err != nil {
		return planFile{}, fmt.Errorf("read the plan: %w", err)
	}
	manifests := manifestReader{base: filepath.Dir(path)}
	decoded, err := plan.DecodeWithFiles(text, manifests.files)
	if problems, ok := errors.AsType[plan.Problems](err); ok {
		return planFile{}, fmt.Errorf("%s has %s:\n%w", path, rollout.Count(len(problems), "problem"), err)
	}
	if decoded.Destination != nil {
		return planFile{}, fmt.Errorf("%s has a field `destination`; remove it, and pick the cluster with --context", path)
	}
	if unread := manifests.refuseUnread(); unread != nil {
		return planFile{}, fmt.Errorf("%s: %w", path, unread)
	}
	mustEncode := len(manifests.read) > 0 || !utf8.Valid(text)
	if err == nil && mustEncode {
		text, err = decoded.Encode()
	}
	return planFile{decoded, string(text)}, err
}

// readPlanFor reads a plan as it is run: with a command or with none, and in the cluster of --context.
func readPlanFor(cmd *cobra.Command, path string, command userCommand) (planFile, error) {
	file, err := readPlanWithCommand(cmd, path, command)
	if err != nil {
		return file, err
	}
	return withDestination(cmd, file)
}

func readPlanWithCommand(cmd *cobra.Command, path string, command userCommand) (planFile, error) {
	file, err := readPlan(cmd, path)
	switch {
	case err != nil:
		return file, err
	case file.Command != "":
		return file, errors.New("the plan has a field `command`; remove it, and give the command after --")
	case command.name == "":
		return file, nil
	}
	text, err := file.WithCommand(command.name)
	if err != nil {
		return file, err
	}
	decoded, err := plan.Decode(text)
	if problems, ok := errors.AsType[plan.Problems](err); ok {
		for i := range problems {
			// They are lines of the encoded plan, not of the user's file.
			problems[i].Line = 0
		}
		return file, fmt.Errorf("%s can't be run with a command:\n%w", path, problems)
	}
	return planFile{decoded, string(text)}, err
}

// readBounded reads enough for the decoder to see that a text is too large, and no more.
func readBounded(source io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(source, plan.MaxSize+1))
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readBounded(file)
}

// summary is the line that the web UI shows for the rollout, in Markdown.
func (f planFile) summary() string {
	var tiers []string
	for _, tier := range f.Tiers {
		tiers = append(tiers, rollout.Markdown(tier.Name))
	}
	summary := "Roll " + rollout.Enumerate(tiers, 4)
	if len(f.Steps) > 1 {
		summary += " in " + rollout.Count(len(f.Steps), "step")
	}
	return summary
}

func completePlanFile(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return []string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
}
