package kube

import (
	"context"
	"reflect"
)

type assembly[V any] struct {
	version string
	value   V
}

// Assembled returns what assemble makes of the entries that List would return. Within an activity that is worked out
// once for each version of the record, and then shared, so never change it. V and the prefix must determine assemble.
func Assembled[T, V any](ctx context.Context, e Entries[T], prefix string, assemble func(map[string]T) V) (V, error) {
	if observerOf(ctx) == nil {
		values, err := e.List(ctx, prefix)
		return assemble(values), err
	}
	stored, err := e.record.current(ctx)
	if stored == nil || err != nil {
		return assemble(nil), err
	}
	id, known := unpackedKey{stored.UID, e.record.owner.ID, prefix, reflect.TypeFor[assembly[V]]()}, e.record.cluster.unpacked
	if kept, ok := known.Get(id); ok && kept.(assembly[V]).version == stored.ResourceVersion {
		return kept.(assembly[V]).value, nil
	}
	// The cache has just shown this version, so it shows no earlier one now.
	values, err := e.Cached(ctx, prefix)
	value := assemble(values)
	if err == nil {
		known.Add(id, assembly[V]{stored.ResourceVersion, value})
	}
	return value, err
}
