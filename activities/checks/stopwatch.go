package checks

import (
	"sync"
	"time"
)

const (
	tick = 250 * time.Millisecond
	// A process that misses its ticks for this long was stopped, and saw nothing meanwhile.
	longestTick = 4 * time.Second
)

// stopwatch measures the time in which this process was running.
type stopwatch struct {
	mutex   sync.Mutex
	last    time.Time
	watched time.Duration
	done    chan struct{}
}

func startStopwatch() *stopwatch {
	s := &stopwatch{last: time.Now(), done: make(chan struct{})}
	go func() {
		for {
			select {
			case <-s.done:
				return
			case <-time.After(tick):
				s.mutex.Lock()
				s.advance(time.Now())
				s.mutex.Unlock()
			}
		}
	}()
	return s
}

func (s *stopwatch) advance(now time.Time) {
	if passed := now.Sub(s.last); passed <= longestTick {
		s.watched += passed
	}
	s.last = now
}

// lap returns the time watched since the last lap.
func (s *stopwatch) lap() time.Duration {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.advance(time.Now())
	watched := s.watched
	s.watched = 0
	return watched
}

func (s *stopwatch) stop() { close(s.done) }
