package worker

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// SpareMemory has the process collect garbage sooner the more it keeps, until ctx ends. Go lets a heap grow to twice what is in
// use, and most of a large worker's is caches that seldom change. It does nothing if GOGC or GOMEMLIMIT is set.
func SpareMemory(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	live, current := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, usualGrowth
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(live)
		if growth := growthOf(live[0].Value.Uint64()); growth != current {
			current = growth
			debug.SetGCPercent(growth)
		}
	}
}

// usualGrowth is Go's default for GOGC.
const usualGrowth = 100

// growthOf returns the percentage by which a heap with so many bytes in use may grow before the next collection.
func growthOf(live uint64) int {
	const small, medium, large = 32 << 20, 48 << 20, 56 << 20
	switch {
	case live < small:
		return usualGrowth
	case live < medium:
		return 70
	case live < large:
		return 50
	}
	return 30
}
