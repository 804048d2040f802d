package changes

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

const keyPrefix = "changes/"

// line is one value of the rollback record: an entry, or the receipt of one.
type line struct {
	Entry   *Entry   `json:"entry,omitempty"`
	Receipt *Receipt `json:"receipt,omitempty"`
}

// Ledger is the part of a rollback record that holds histories. All tiers of a rollout share it.
type Ledger struct {
	cluster *kube.Cluster
	request rollout.Request
	lines   kube.Entries[line]
}

// Open returns the ledger of a request's rollout. It makes no request.
func Open(c *kube.Cluster, request rollout.Request) Ledger {
	return Ledger{cluster: c, request: request, lines: kube.EntriesOf[line](c.Record(request.Owner))}
}

// Histories is a snapshot of a ledger.
type Histories struct {
	request rollout.Request
	byKey   map[string][]Entry
}

// Cached reads the ledger with no request. It may lack another worker's latest entries, which only makes a survey offer
// an operation that Do finds done. Use Read before a verdict.
func (l Ledger) Cached(ctx context.Context) (Histories, error) {
	lines, err := l.lines.ListCached(ctx, keyPrefix)
	return l.assemble(lines), err
}

// CachedFor is Cached for the history of one object alone.
func (l Ledger) CachedFor(ctx context.Context, target Target) (Histories, error) {
	lines, err := l.lines.ListCached(ctx, keyPrefix+target.Key()+"/")
	return l.assemble(lines), err
}

// Read returns all that any worker stored before the activity began. The entries are shared, so never change one.
func (l Ledger) Read(ctx context.Context) (Histories, error) {
	lines, err := l.lines.List(ctx, keyPrefix)
	return l.assemble(lines), err
}

// HistoryOf is Read for one object.
func (l Ledger) HistoryOf(ctx context.Context, target Target) (History, error) {
	lines, err := l.lines.List(ctx, keyPrefix+target.Key()+"/")
	return l.assemble(lines).Of(target), err
}

// assemble gives each entry its receipt, and sorts the entries into histories.
func (l Ledger) assemble(lines map[string]line) Histories {
	histories := Histories{request: l.request, byKey: map[string][]Entry{}}
	for key, stored := range lines {
		if stored.Entry != nil {
			entry := *stored.Entry
			entry.Receipt = lines[receiptKey(key)].Receipt
			target := entry.Target.Key()
			histories.byKey[target] = append(histories.byKey[target], entry)
		}
	}
	for _, entries := range histories.byKey {
		slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Index, b.Index) })
	}
	return histories
}

// Of returns the history of an object, which is empty if the rollout has not touched it.
func (h Histories) Of(target Target) History {
	return History{
		Target: target, Entries: h.byKey[target.Key()], tier: h.request.Tier.Name, began: h.request.Began,
		prefix: rollout.NamePrefix(h.request.Tier.Workloads, target.Namespace),
	}
}

// Targets returns the objects that a tier of this name has touched, under this plan or one that it replaced.
func (h Histories) Targets() []Target {
	var targets []Target
	for _, entries := range h.byKey {
		if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Tier == h.request.Tier.Name }); i >= 0 {
			targets = append(targets, entries[i].Target)
		}
	}
	slices.SortFunc(targets, func(a, b Target) int { return cmp.Compare(a.Key(), b.Key()) })
	return targets
}

func entryKey(operation Operation) string {
	return keyPrefix + operation.Target.Key() + "/" + strconv.Itoa(operation.Index)
}

func receiptKey(entryKey string) string { return entryKey + "/receipt" }
