package display

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"stagger.dev/stagger/rollout"
)

const (
	// maxUnfolded is how many changes a tier may have and still show each diff by itself.
	maxUnfolded = 3
	// listWidth is where a list of targets is wrapped.
	listWidth = 76
)

// sharedDiff is one diff, with the targets that it applies to. The text is that of the first.
type sharedDiff struct {
	text    string
	targets []string
}

// changes adds the diffs of a tier, or says where the same diff has been shown.
func (f *forecast) changes(where string, changes []rollout.Change) {
	for _, diff := range foldDiffs(changes) {
		identity := strings.Join(diff.targets, " ") + "\n" + diff.text
		if first, shown := f.diffs[identity]; shown {
			f.lines.add("  %s as in %s", diff.subject(), first)
			continue
		}
		f.diffs[identity] = where
		if len(diff.targets) > 1 {
			f.lines.add("  The same change to %d targets, shown for the first:", len(diff.targets))
			for _, line := range wrapList(diff.targets) {
				f.lines.add("    %s", line)
			}
		}
		for line := range strings.Lines(diff.text) {
			f.lines.add("  %s", diffLine(rollout.Plain(strings.TrimSuffix(line, "\n"))))
		}
	}
}

func (d sharedDiff) subject() string {
	if len(d.targets) == 1 {
		return d.targets[0] + " changes"
	}
	return rollout.Enumerate(d.targets, 2) + " change"
}

// foldDiffs returns the diffs of some changes in order. If there are many, those that make the same edit share one.
func foldDiffs(changes []rollout.Change) (diffs []sharedDiff) {
	positions := map[string]int{}
	for _, change := range changes {
		target := rollout.Plain(change.Target)
		text := udiff.Unified(target, target, change.Before, change.After)
		if text == "" {
			continue
		}
		edit := editOf(change)
		if at, seen := positions[edit]; seen && len(changes) > maxUnfolded {
			diffs[at].targets = append(diffs[at].targets, target)
			continue
		}
		positions[edit] = len(diffs)
		diffs = append(diffs, sharedDiff{text: text, targets: []string{target}})
	}
	return diffs
}

// editOf identifies what a change does, whatever its target: each line that goes or comes, with the fields that it is under.
// The lines around them are left out, since they have the target's own name and labels.
func editOf(change rollout.Change) string {
	wholeText := strings.Count(change.Before, "\n") + 1
	var edit strings.Builder
	var parents []yamlField
	diff, err := udiff.ToUnified("", "", change.Before, udiff.Lines(change.Before, change.After), wholeText)
	if err != nil {
		return change.Target
	}
	_, body, _ := strings.Cut(diff, "@@\n")
	for line := range strings.Lines(body) {
		field := fieldOn(line[1:])
		parents = slices.DeleteFunc(parents, func(parent yamlField) bool { return parent.column >= field.column })
		if line[0] != ' ' {
			for _, parent := range parents {
				edit.WriteString(parent.key + ".")
			}
			edit.WriteString(line)
		}
		if field.key != "" {
			parents = append(parents, field)
		}
	}
	return edit.String()
}

// yamlField is the key on a line of YAML, and the column in which it begins. An item of a list may have no key.
type yamlField struct {
	key    string
	column int
}

func fieldOn(line string) yamlField {
	content := strings.TrimLeft(line, " -")
	field := yamlField{column: len(line) - len(content)}
	if key, _, found := strings.Cut(content, ":"); found {
		field.key = key
	}
	return field
}

// wrapList joins names with commas, in lines that fit a terminal.
func wrapList(names []string) (lines []string) {
	for _, name := range names {
		last := len(lines) - 1
		switch {
		case last < 0:
			lines = append(lines, name)
		case len(lines[last]+", "+name+",") > listWidth:
			lines[last] += ","
			lines = append(lines, name)
		default:
			lines[last] += ", " + name
		}
	}
	return lines
}

func diffLine(line string) string {
	switch {
	case strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "+++ "):
		return strong.of(line)
	case strings.HasPrefix(line, "-"):
		return bad.of(line)
	case strings.HasPrefix(line, "+"):
		return good.of(line)
	case strings.HasPrefix(line, "@@"):
		return busy.of(line)
	}
	return line
}
