package cache

import (
	"context"
	"reflect"

	toolscache "k8s.io/client-go/tools/cache"
)

const (
	// These two extracts cover a whole store. The others each cover one value of an index.
	everything = "everything"
	byName     = "name"
)

// An extract is something worked out from part of a mirror's store, such as the sorted pods of one controller. It is kept
// until that part changes, so a survey sorts again only what has changed since the last.
type extract struct{ index, value string }

// derive returns an extract, a slice or a map, which it builds if need be. The read is as fresh as any other.
func derive[T Object, V any](ctx context.Context, c Cache[T], key extract, build func(toolscache.Indexer) V) (value V, err error) {
	m, err := c.mirrors.open(c.scope)
	if err != nil {
		return value, err
	}
	err = m.read(ctx, func(store toolscache.Indexer) {
		if kept, found := m.extracts[key].(V); found {
			value = kept
			return
		}
		value = build(store)
		// No change would ever drop an extract that covers nothing, such as that of a node which has gone.
		if reflect.ValueOf(value).Len() > 0 {
			m.extracts[key] = value
		}
	})
	return value, err
}

// outdate drops the extracts that cover an object. The caller has the lock.
func (m *mirror) outdate(item any) {
	delete(m.extracts, extract{index: everything})
	delete(m.extracts, extract{index: byName})
	for index, valuesOf := range m.store.GetIndexers() {
		values, _ := valuesOf(item)
		for _, value := range values {
			delete(m.extracts, extract{index, value})
		}
	}
}
