package shard

import (
	"cmp"
	"fmt"
)

// compareSeries orders tablets by their MySQL series, such as 8.0 and 8.4. An unknown series equals any.
func compareSeries(a, b Tablet) int {
	var series [2]struct{ major, minor int }
	for i, t := range []Tablet{a, b} {
		if _, err := fmt.Sscanf(t.Status.Version, "%d.%d", &series[i].major, &series[i].minor); err != nil {
			return 0
		}
	}
	return cmp.Or(cmp.Compare(series[0].major, series[1].major), cmp.Compare(series[0].minor, series[1].minor))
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
