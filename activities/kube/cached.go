package kube

import (
	"context"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// maxUnpacked bounds the entries of rollback records that a Cluster keeps decoded.
const maxUnpacked = 8192

type unpackedKey struct {
	record       types.UID
	rollout, key string
	as           reflect.Type
}

// Cached is List for every survey: it makes no request and decodes each entry once. It shows this process's writes, but
// may lack another worker's latest. The values are shared, so never change one.
func (e Entries[T]) Cached(ctx context.Context, prefix string) (map[string]T, error) {
	stored, err := e.record.cache().Get(ctx, e.record.name)
	if err != nil {
		return nil, err
	}
	entries, err := e.record.entriesIn(stored)
	if err != nil {
		return nil, err
	}
	values, stem, known := map[string]T{}, keyStem(prefix), e.record.cluster.unpacked
	for key, data := range entries {
		if !strings.HasPrefix(key, stem) {
			continue
		}
		id := unpackedKey{stored.UID, e.record.owner.ID, key, reflect.TypeFor[T]()}
		found, ok := known.Get(id)
		if !ok {
			if found, err = e.unpack(data); err != nil {
				return nil, err
			}
			known.Add(id, found)
		}
		if unpacked := found.(entry[T]); strings.HasPrefix(unpacked.Key, prefix) {
			values[unpacked.Key] = unpacked.Value
		}
	}
	return values, nil
}
