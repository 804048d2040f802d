// Package recent remembers the answers of what can't be watched, such as a database or a cloud. Each reader says how old an
// answer may be, so a survey can be cheap while a decision to disrupt takes nothing from before it began.
//
// Begin with Answers.Get. No lock that two questions share is held while one is being asked.
package recent

import (
	"context"
	"sync"
	"time"
)

// forgetAfter is how long an answer is kept unused.
const forgetAfter = 15 * time.Minute

// Answers holds the last answer to each question. Its zero value is empty.
type Answers[K comparable, V any] struct {
	mu      sync.Mutex
	answers map[K]answer[V]
	swept   time.Time
	queues  map[K]*queue
}

type answer[V any] struct {
	value V
	// asked is when the question was put, since the answer may be as old as that.
	asked time.Time
	used  time.Time
}

// Get returns an answer that is at most maxAge old, and asks for one if there is none. Errors are not remembered.
func (r *Answers[K, V]) Get(key K, maxAge time.Duration, ask func() (V, error)) (V, error) {
	asked := time.Now()
	if known, ok := r.lookUp(key); ok && asked.Sub(known.asked) < maxAge {
		return known.value, nil
	}
	value, err := ask()
	if err == nil {
		r.Put(key, value, asked)
	}
	return value, err
}

// queue is the callers who want to put the same question.
type queue struct {
	// callers belongs to the lock of Answers.
	callers int
	// turn is held while asking, and protects the last failure.
	turn     chan struct{}
	err      error
	failedAt time.Time
}

// Share is Get for a question that is costly, and that many put at once. They ask in turn, so that one answer serves
// all who came before it was asked for. A failure goes to all who were waiting, or each would sit out a timeout.
func (r *Answers[K, V]) Share(ctx context.Context, key K, maxAge time.Duration, ask func() (V, error)) (value V, err error) {
	came := time.Now()
	if known, ok := r.lookUp(key); ok && came.Sub(known.asked) < maxAge {
		return known.value, nil
	}
	waiting := r.join(key)
	defer r.leave(key)
	select {
	case waiting.turn <- struct{}{}:
		defer func() { <-waiting.turn }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if waiting.failedAt.After(came) {
		return value, waiting.err
	}
	// The age is counted from when the caller came.
	value, err = r.Get(key, maxAge+time.Since(came), ask)
	// That this caller gave up is no failure of the others.
	if err != nil && ctx.Err() == nil {
		waiting.err = err
		waiting.failedAt = time.Now()
	}
	return value, err
}

func (r *Answers[K, V]) join(key K) *queue {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queues == nil {
		r.queues = map[K]*queue{}
	}
	if r.queues[key] == nil {
		r.queues[key] = &queue{turn: make(chan struct{}, 1)}
	}
	r.queues[key].callers++
	return r.queues[key]
}

func (r *Answers[K, V]) leave(key K) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queues[key].callers--
	if r.queues[key].callers == 0 {
		delete(r.queues, key)
	}
}

// Peek returns the last answer, however old.
func (r *Answers[K, V]) Peek(key K) (value V, found bool) {
	known, found := r.lookUp(key)
	return known.value, found
}

// lookUp returns an answer, and notes that it is in use. It notes that at most once a second, to spare hot keys a write.
func (r *Answers[K, V]) lookUp(key K) (answer[V], bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, ok := r.answers[key]
	if ok && time.Since(known.used) > time.Second {
		known.used = time.Now()
		r.answers[key] = known
	}
	return known, ok
}

// Put stores an answer, unless a later question has one.
func (r *Answers[K, V]) Put(key K, value V, asked time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if r.answers == nil {
		r.answers = map[K]answer[V]{}
	}
	if !asked.Before(r.answers[key].asked) {
		r.answers[key] = answer[V]{value: value, asked: asked, used: now}
	}
	r.sweep(now)
}

// sweep drops, now and then, the answers that nobody uses. The caller holds the lock.
func (r *Answers[K, V]) sweep(now time.Time) {
	if now.Sub(r.swept) < forgetAfter {
		return
	}
	r.swept = now
	for key, known := range r.answers {
		if now.Sub(known.used) > forgetAfter {
			delete(r.answers, key)
		}
	}
}

// Forget drops an answer.
func (r *Answers[K, V]) Forget(key K) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.answers, key)
}
