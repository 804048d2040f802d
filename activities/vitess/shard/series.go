package shard

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
)

// firstReversiblePatch is the oldest release of MySQL 8.0 that can open the data of a later one.
const firstReversiblePatch = 35

// A Series is the releases of MySQL that can all open each other's data, such as those of 8.4. Each release of 8.0 before 8.0.35
// is a series of its own. The zero value is an unknown series.
type Series struct {
	major, minor int
	// patch is set only within 8.0, and there only if it is known.
	patch int
}

// mysqlVersion matches MySQL's own tags and versions, and the flavors of vitess/lite: v24.0.0-mysql84. A tag such as 1.4.2
// is somebody's own.
var mysqlVersion = regexp.MustCompile(`^([5-9])\.(\d+)(?:\.(\d+))?|-(?:mysql|percona)(\d)(\d)$`)

// SeriesOf reads a version, an image's tag, or what String has written.
func SeriesOf(version string) Series {
	match := mysqlVersion.FindStringSubmatch(version)
	if match == nil {
		return Series{}
	}
	var s Series
	s.major, _ = strconv.Atoi(match[1] + match[4])
	s.minor, _ = strconv.Atoi(match[2] + match[5])
	if s.is80() {
		patch, _ := strconv.Atoi(match[3])
		s.patch = min(patch, firstReversiblePatch)
	}
	return s
}

func (s Series) is80() bool { return s.major == 8 && s.minor == 0 }

// Known is false for a text that names no version.
func (s Series) Known() bool { return s != Series{} }

// Exact is false for an unknown series, and for "8.0", which may be any of several.
func (s Series) Exact() bool {
	if s.is80() {
		return s.patch != 0
	}
	return s.Known()
}

// Compare orders two series by age. It returns zero if they may be the same.
func (s Series) Compare(other Series) int {
	if !s.Known() || !other.Known() {
		return 0
	}
	if s.patch == 0 || other.patch == 0 {
		s.patch = other.patch
	}
	return cmp.Or(cmp.Compare(s.major, other.major), cmp.Compare(s.minor, other.minor), cmp.Compare(s.patch, other.patch))
}

func (s Series) String() string {
	switch s.patch {
	case 0:
		return fmt.Sprintf("%d.%d", s.major, s.minor)
	case firstReversiblePatch:
		return fmt.Sprintf("%d.%d.%d+", s.major, s.minor, s.patch)
	default:
		return fmt.Sprintf("%d.%d.%d", s.major, s.minor, s.patch)
	}
}

// compareSeries orders tablets by their MySQL series.
func compareSeries(a, b Tablet) int {
	return SeriesOf(a.Status.Version).Compare(SeriesOf(b.Status.Version))
}

// RunsOlderMySQL reports whether another tablet of the shard runs a newer MySQL series than this one.
func (s Shard) RunsOlderMySQL(t Tablet) bool {
	_, found := s.find(func(other Tablet) bool { return compareSeries(t, other) < 0 })
	return found
}

// leftBehindBy names a replica with an older MySQL series than a successor, if that would be the first primary on its series.
// MySQL does not promise replication from a newer series to an older one.
func (s Shard) leftBehindBy(successor Tablet) string {
	if compareSeries(s.primary(), successor) >= 0 {
		return ""
	}
	behind, found := s.find(func(t Tablet) bool { return t.Type != Primary && !t.Pod.Skipped && compareSeries(t, successor) < 0 })
	if !found {
		return ""
	}
	return behind.String()
}
