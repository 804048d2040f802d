package chaos_test

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/chaos"
)

var seeds = flag.String("seeds", "2,10,14,17", "the seeds to run: numbers and ranges such as 1..200, separated by commas")

func TestThePromisesHoldUnderFaults(t *testing.T) {
	chosen := parseSeeds(t, *seeds)
	site := chaos.NewSite(t)
	for _, company := range []chaos.Company{chaos.OwnNodes, chaos.AnyNode, chaos.Alone} {
		t.Run(string(company), func(t *testing.T) {
			for _, seed := range chosen {
				if scenario := chaos.Draw(seed); scenario.Company() == company {
					t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
						if company != chaos.Alone {
							t.Parallel()
						}
						site.Run(t, scenario)
					})
				}
			}
		})
	}
}

func parseSeeds(t *testing.T, text string) (seeds []uint64) {
	for part := range strings.SplitSeq(text, ",") {
		first, last, isRange := strings.Cut(part, "..")
		if !isRange {
			last = first
		}
		from, fromErr := strconv.ParseUint(first, 10, 32)
		to, toErr := strconv.ParseUint(last, 10, 32)
		require.True(t, fromErr == nil && toErr == nil && from <= to, "%q is neither a seed nor a range such as 1..200", part)
		for seed := from; seed <= to; seed++ {
			seeds = append(seeds, seed)
		}
	}
	return seeds
}
