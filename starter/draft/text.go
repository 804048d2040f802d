package draft

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"stagger.dev/stagger/rollout"
)

// maxNamed bounds the objects that a sentence lists.
const maxNamed = 8

// text is YAML that is written line by line, which is the way to have comments in it.
type text struct{ strings.Builder }

// line adds one line at a depth of two spaces each. Nothing that comes from a cluster can begin another line.
func (t *text) line(depth int, format string, args ...any) {
	t.WriteString(strings.Repeat("  ", depth) + rollout.Plain(fmt.Sprintf(format, args...)) + "\n")
}

func (t *text) comment(depth int, format string, args ...any) { t.note(depth, notef(format, args...)) }

func (t *text) note(depth int, note Note) {
	for _, line := range note.Lines() {
		t.line(depth, "# %s", line)
	}
}

// approval adds the hold after a tier's first wave.
func (t *text) approval(name string) {
	t.line(2, "afterFirstWave:")
	t.line(3, "- approval: %s", name)
}

// order adds the fields that order a tier's waves, and returns a name for the approval after the first. With one zone, order by
// zone would have every workload or pool lose a member at the same time, so they go in turn.
func (t *text) order(zones []string, member string) (approval string) {
	if len(zones) < 2 {
		t.line(3, "order: Sequential  # one %s at a time, since fewer than two zones were found", member)
		return "first-" + member
	}
	quoted := make([]string, len(zones))
	for i, zone := range zones {
		quoted[i] = scalar(zone)
	}
	t.line(3, "zoneOrder: [%s]  # the zones found", strings.Join(quoted, ", "))
	return "first-zone"
}

// wrap breaks a paragraph into lines that fit a comment.
func wrap(paragraph string) (lines []string) {
	const width = 96
	for word := range strings.FieldsSeq(rollout.Plain(paragraph)) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

var (
	plainScalar = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_./=-]*$`)
	notInName   = regexp.MustCompile(`[^a-zA-Z0-9_.-]+`)
)

// scalar quotes a value unless YAML is sure to read it as that text.
func scalar(value string) string {
	keywords := []string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
	if plainScalar.MatchString(value) && !slices.Contains(keywords, strings.ToLower(value)) {
		return value
	}
	return strconv.Quote(value)
}

// planName makes a name valid for a plan, a tier or a pool. It leaves room for a number that tells namesakes apart.
func planName(name string) string {
	const longest = 58
	name = notInName.ReplaceAllString(name, "-")
	return cmp.Or(strings.Trim(name[:min(len(name), longest)], "-_."), "unnamed")
}

// uniqueNames hands out names of which no two are the same.
type uniqueNames map[string]bool

func (taken uniqueNames) from(wish string) string {
	name := planName(wish)
	for n := 2; taken[name]; n++ {
		name = fmt.Sprintf("%s-%d", planName(wish), n)
	}
	taken[name] = true
	return name
}

// distinct sorts values, and drops repeated and empty ones.
func distinct(values []string) []string {
	sorted := slices.Compact(slices.Sorted(slices.Values(values)))
	return slices.DeleteFunc(sorted, func(value string) bool { return value == "" })
}

// placed says how many there are of something, and where: "3 pods in zones a, b".
func placed(count int, noun string, zones []string) string {
	switch len(zones) {
	case 0:
		return rollout.Count(count, noun)
	case 1:
		return rollout.Count(count, noun) + " in zone " + zones[0]
	}
	return rollout.Count(count, noun) + " in zones " + rollout.Enumerate(zones, maxNamed)
}
