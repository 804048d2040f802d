package kube

import (
	"context"
	"strings"
)

// ListOfAnyRun is List for the record as it stands, whichever rollout of the name wrote it. Until a rollout's first write,
// that is the one before it. What this version can't read is left out.
func (e Entries[T]) ListOfAnyRun(ctx context.Context, prefix string) (map[string]T, error) {
	stored, err := e.record.live(ctx)
	if stored == nil || err != nil {
		return nil, err
	}
	values := map[string]T{}
	for name, data := range stored.BinaryData {
		if !strings.HasPrefix(name, keyStem(prefix)) {
			continue
		}
		if unpacked, err := e.unpack(data); err == nil && strings.HasPrefix(unpacked.Key, prefix) {
			values[unpacked.Key] = unpacked.Value
		}
	}
	return values, nil
}
