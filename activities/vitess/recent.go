package vitess

import (
	"sync"
	"time"
)

// recent remembers answers for as long as each reader is content with them. Its zero value is empty.
type recent[K comparable, V any] struct {
	mu      sync.Mutex
	answers map[K]answer[V]
	swept   time.Time
}

type answer[V any] struct {
	value V
	// asked is when the question was put, since the answer may be as old as that.
	asked, used time.Time
}

// get returns an answer that is at most maxAge old, and asks for one if there is none. Errors are not remembered.
func (r *recent[K, V]) get(key K, maxAge time.Duration, ask func() (V, error)) (V, error) {
	asked := time.Now()
	if known, ok := r.peek(key); ok && asked.Sub(known.asked) < maxAge {
		return known.value, nil
	}
	value, err := ask()
	if err == nil {
		r.put(key, value, asked)
	}
	return value, err
}

func (r *recent[K, V]) peek(key K) (answer[V], bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, ok := r.answers[key]
	if ok {
		known.used = time.Now()
		r.answers[key] = known
	}
	return known, ok
}

func (r *recent[K, V]) put(key K, value V, asked time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if r.answers == nil {
		r.answers = map[K]answer[V]{}
	}
	if !asked.Before(r.answers[key].asked) {
		r.answers[key] = answer[V]{value: value, asked: asked, used: now}
	}
	if now.Sub(r.swept) < idle {
		return
	}
	r.swept = now
	for key, known := range r.answers {
		if now.Sub(known.used) > idle {
			delete(r.answers, key)
		}
	}
}

func (r *recent[K, V]) forget(key K) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.answers, key)
}
