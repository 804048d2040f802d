package kube

import (
	"context"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// maxUnpacked bounds the entries of rollback records that a Cluster keeps decoded.
const maxUnpacked = 8192

// maxForeseen bounds the results of dry runs that it keeps between surveys.
const maxForeseen = 8192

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
	values, stem := map[string]T{}, keyStem(prefix)
	for key, data := range entries {
		if !strings.HasPrefix(key, stem) {
			continue
		}
		unpacked, err := e.unpackOnce(stored.UID, key, data)
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(unpacked.Key, prefix) {
			values[unpacked.Key] = unpacked.Value
		}
	}
	return values, nil
}

// Shared is Get for every survey: it decodes an entry once. The value is shared, so never change it.
func (e Entries[T]) Shared(ctx context.Context, key string) (value T, found bool, err error) {
	stored, err := e.record.cache().Get(ctx, e.record.name)
	if err != nil {
		return value, false, err
	}
	name := storedKey(key)
	entries, err := e.record.entriesIn(stored)
	if err != nil || entries[name] == nil {
		return e.Get(ctx, key)
	}
	unpacked, err := e.unpackOnce(stored.UID, name, entries[name])
	return unpacked.Value, err == nil, err
}

// unpackOnce relies on an entry never changing.
func (e Entries[T]) unpackOnce(record types.UID, key string, data []byte) (entry[T], error) {
	id, known := unpackedKey{record, e.record.owner.ID, key, reflect.TypeFor[T]()}, e.record.cluster.unpacked
	if found, ok := known.Get(id); ok {
		return found.(entry[T]), nil
	}
	unpacked, err := e.unpack(data)
	if err == nil {
		known.Add(id, unpacked)
	}
	return unpacked, err
}
