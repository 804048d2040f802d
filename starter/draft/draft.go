// Package draft writes the plan that `stagger init` prints. It is given a cluster's objects, and does no I/O.
//
// Begin with Workloads, for a namespace or a Helm release, or with Nodes. What would make the preflight refuse the plan is left
// out of it, with the reason. The exception is a StatefulSet, which keeps its place and gets a Note that says what to do first.
package draft

import (
	"fmt"
	"strings"

	"stagger.dev/stagger/rollout"
)

// A Draft is a plan, and what its reader must not miss.
type Draft struct {
	// Plan is YAML with comments.
	Plan string
	// Notes are among its comments too.
	Notes []Note
}

// A Note is something to do or to know before the plan is run.
type Note struct {
	Text string
	// Command is a line to paste into a shell, or "".
	Command string
}

// Lines lays the note out for a terminal or a comment. The command stays on one line.
func (n Note) Lines() []string {
	lines := wrap(n.Text)
	if n.Command != "" {
		lines = append(lines, "  "+rollout.Plain(n.Command))
	}
	return lines
}

func notef(format string, args ...any) Note { return Note{Text: fmt.Sprintf(format, args...)} }

// Origin is the cluster that was read, and how the printed commands reach it.
type Origin struct {
	Cluster string
	// Kubeconfig and Context are empty where kubectl would pick the same by itself.
	Kubeconfig, Context string
	// Flags are those that stagger needs to read the same settings again.
	Flags []string
}

func (o Origin) stagger(words ...string) string {
	return shellLine("stagger", o.Flags, words)
}

func (o Origin) kubectl(words ...string) string {
	var flags []string
	if o.Kubeconfig != "" {
		flags = append(flags, "--kubeconfig", o.Kubeconfig)
	}
	if o.Context != "" {
		flags = append(flags, "--context", o.Context)
	}
	return shellLine("kubectl", flags, words)
}

func shellLine(program string, flags, words []string) string {
	line := []string{program}
	for _, group := range [][]string{flags, words} {
		for _, word := range group {
			line = append(line, rollout.ShellWord(word))
		}
	}
	return strings.Join(line, " ")
}

// A header is all of a plan that comes before its tiers.
type header struct {
	origin Origin
	// name is the plan's, and subject says what it rolls.
	name, subject string
	// change says where the change comes from.
	change string
	// command makes the change, and goes after `--`. It may be empty.
	command []string
	notes   []Note
}

// finish puts the header before the text of the tiers.
func (h header) finish(tiers *text) Draft {
	const file = "plan.yaml"
	name := planName(h.name)
	var command []string
	if len(h.command) > 0 {
		command = append([]string{"--"}, h.command...)
	}
	var t text
	t.comment(0, "A plan for %s in cluster %s, from `stagger init`. %s", h.subject, h.origin.Cluster, h.change)
	for _, note := range h.notes {
		t.line(0, "#")
		t.note(0, note)
	}
	t.line(0, "#")
	t.comment(0, "Next, with this saved as %s:", file)
	t.line(0, "#   %s", h.origin.stagger(append([]string{"plan", file}, command...)...))
	t.line(0, "#   %s", h.origin.stagger(append([]string{"run", file}, command...)...))
	t.line(0, "#   %s", h.origin.stagger("approve", name))
	t.line(0, "apiVersion: stagger/v1")
	t.line(0, "name: %s", scalar(name))
	t.line(0, "tiers:")
	return Draft{Plan: t.String() + tiers.String(), Notes: h.notes}
}
