package changes

import (
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
)

// Weigh returns how many bytes of the rollback record an edit will take, going by its dry run: its entry and its receipt.
func (l Ledger) Weigh(trial Trial, edit Edit) int {
	entry := Entry{
		Operation: Operation{Target: trial.Target, Purpose: Change},
		Tier:      l.request.Tier.Name, Began: l.request.Began, Edit: edit.digest(),
	}
	// Patches that can't be worked out are left out. The write would fail on them too, with its own cause.
	_ = entry.describe(trial, edit)
	// The stand-ins compress as badly as the real values will.
	receipt := Receipt{UID: uuid.NewUUID(), Generation: 1, Fingerprint: entry.Edit, At: time.Now()}
	key := entryKey(entry.Operation)
	return l.lines.Weigh(key, line{Entry: &entry}) + l.lines.Weigh(receiptKey(key), line{Receipt: &receipt})
}
