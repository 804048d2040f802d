package activities

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTiersShareTheRoomOfTheRollbackRecordWithEachOtherAndWithEarlierPlans(t *testing.T) {
	db, web := recordNeed{"db", 256 << 10}, recordNeed{"web", 256 << 10}
	assert.Empty(t, recordOverflow(0, []recordNeed{db, web}))

	web.bytes++
	assert.Equal(t, "the change won't fit the rollback record: it needs 513 KiB (tier db: 256 KiB, tier web: 257 KiB), "+
		"and there is room for 512 KiB; split the plan into several", recordOverflow(0, []recordNeed{db, web}))
	assert.Regexp(t, "the changes so far: 300 KiB.*abort the open rollout", recordOverflow(300<<10, []recordNeed{db}))
}
