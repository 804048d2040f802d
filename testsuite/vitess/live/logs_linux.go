package live

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"time"
)

// WhenLogged calls a function as soon as the container of a tablet logs a text, from now on. It reads the files that the nodes
// keep, since the way through the API server takes longer than a reparent's steps.
func (v *Vitess) WhenLogged(ctx context.Context, text string, call func()) {
	logs := &tail{pattern: filepath.Join(v.cluster.Dir, "nodes", "*", "log", "pods", v.namespace+"_*", "vttablet", "*.log"), read: map[string]int64{}}
	logs.news()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if bytes.Contains(logs.news(), []byte(text)) {
				call()
				return
			}
		}
	}()
}

// A tail follows the files that match a pattern.
type tail struct {
	pattern string
	// read has how much of each file has been returned.
	read   map[string]int64
	listed time.Time
}

// news returns what has been added to the files. The kubelet removes those of a pod that is gone, so errors mean nothing.
func (t *tail) news() (added []byte) {
	if time.Since(t.listed) > time.Second {
		paths, _ := filepath.Glob(t.pattern)
		known := t.read
		t.read, t.listed = map[string]int64{}, time.Now()
		for _, path := range paths {
			t.read[path] = known[path]
		}
	}
	for path, offset := range t.read {
		if file, err := os.Open(path); err == nil {
			text, _ := io.ReadAll(io.NewSectionReader(file, offset, 1<<30))
			_ = file.Close()
			t.read[path] += int64(len(text))
			added = append(added, text...)
		}
	}
	return added
}
