package systems

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	writePace = 20 * time.Millisecond
	// patience is how long a client waits for one answer before it tries again.
	patience = time.Second
	// inSyncWithin is how old an acknowledged row may be that a member in sync still lacks.
	inSyncWithin = 3 * time.Second
)

// A Verdict is what has happened to a system since the last one.
type Verdict struct {
	// Writes counts the acknowledged rows, and Lost those of them that the system doesn't have.
	Writes, Lost int
	LastWrite    time.Time
	// LongestStall is the longest time between two acknowledgements.
	LongestStall time.Duration
	// Moves counts the changes of leader in each shard.
	Moves map[int]int
	// Stopped names the pods in the order of their stops, and StoppedLeaders those that led at the time.
	Stopped, StoppedLeaders []string
	// QuorumLosses describes each stop that left too few members in sync.
	QuorumLosses []string
}

// ledger is what the writer, the watcher and the pods note down.
type ledger struct {
	mutex sync.Mutex
	// acknowledged has the time of each row.
	acknowledged []time.Time
	firstRow     int
	leaders      map[int]*Member
	verdict      Verdict
}

func (l *ledger) edit(change func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	change()
}

// admit counts a pod among those that the end of the test waits for, unless the test has ended.
func (l *ledger) admit(test context.Context, running *sync.WaitGroup) (admitted bool) {
	l.edit(func() {
		if admitted = test.Err() == nil; admitted {
			running.Add(1)
		}
	})
	return admitted
}

func (d *Deployment) keepWriting(ctx context.Context) {
	for row := 0; ctx.Err() == nil; time.Sleep(writePace) {
		writing, cancel := context.WithTimeout(ctx, patience)
		if d.system.write(writing, row) == nil {
			d.ledger.edit(func() { d.ledger.acknowledged = append(d.ledger.acknowledged, time.Now()) })
			row++
		}
		cancel()
	}
}

// keepWatching counts the changes of leader. It asks the others only once the last leader no longer says that it leads.
func (d *Deployment) keepWatching(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		for _, m := range d.Members {
			known := d.LeaderOf(m.Shard)
			if known == m || m.isHobbled() || !d.leads(ctx, m) {
				continue
			}
			if known != nil && d.leads(ctx, known) {
				continue
			}
			d.ledger.noteLeader(m)
		}
	}
}

func (l *ledger) noteLeader(m *Member) {
	l.edit(func() {
		if l.leaders == nil {
			l.leaders, l.verdict.Moves = map[int]*Member{}, map[int]int{}
		}
		if l.leaders[m.Shard] != nil {
			l.verdict.Moves[m.Shard]++
		}
		l.leaders[m.Shard] = m
	})
}

func (d *Deployment) leads(ctx context.Context, m *Member) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return d.system.leads(ctx, m)
}

// LeaderOf returns the member that was last seen to lead a shard.
func (d *Deployment) LeaderOf(shard int) (leader *Member) {
	d.ledger.edit(func() { leader = d.ledger.leaders[shard] })
	return leader
}

// Mates lists the other members of a member's shard.
func (d *Deployment) Mates(m *Member) []*Member {
	return slices.DeleteFunc(slices.Clone(d.Members), func(other *Member) bool { return other == m || other.Shard != m.Shard })
}

// keepsUp reports whether a member has the last row that was acknowledged a while ago.
func (d *Deployment) keepsUp(ctx context.Context, m *Member) bool {
	row := 0
	d.ledger.edit(func() {
		newer, _ := slices.BinarySearchFunc(d.ledger.acknowledged, time.Now().Add(-inSyncWithin), time.Time.Compare)
		row = max(0, newer-1)
	})
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	return d.system.holds(ctx, m, row)
}

// judgeStop notes a stop, just before the member gets its signal. No shard here can spare a second member.
func (d *Deployment) judgeStop(ctx context.Context, m *Member) {
	led := !m.isHobbled() && d.leads(ctx, m)
	var losses []string
	for _, mate := range d.Mates(m) {
		if !d.keepsUp(ctx, mate) {
			losses = append(losses, fmt.Sprintf("%s was stopped while %s was not in sync", m.Name, mate.Name))
		}
	}
	d.ledger.edit(func() {
		v := &d.ledger.verdict
		v.Stopped, v.QuorumLosses = append(v.Stopped, m.Name), append(v.QuorumLosses, losses...)
		if led {
			v.StoppedLeaders = append(v.StoppedLeaders, m.Name)
		}
	})
}

// SoFar returns what has been noted since the last verdict. It reads no rows.
func (d *Deployment) SoFar() (v Verdict) {
	d.ledger.edit(func() {
		v = d.ledger.verdict
		v.Moves = map[int]int{}
		for shard := range d.ledger.leaders {
			v.Moves[shard] = d.ledger.verdict.Moves[shard]
		}
		times := d.ledger.acknowledged[d.ledger.firstRow:]
		v.Writes = len(times)
		for i := 1; i < len(times); i++ {
			v.LongestStall, v.LastWrite = max(v.LongestStall, times[i].Sub(times[i-1])), times[i]
		}
	})
	return v
}

// Settle waits until all pods are Ready, and every member has a row that was written after the call. It returns the verdict,
// and begins the next.
func (d *Deployment) Settle() Verdict {
	d.tb.Helper()
	ctx := d.tb.Context()
	require.NoError(d.tb, d.cluster.WaitReady(ctx, d.namespace))
	var next int
	d.ledger.edit(func() { next = len(d.ledger.acknowledged) + 1 })
	var stored map[int]bool
	require.NoError(d.tb, sandbox.Until(ctx, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, 10*patience)
		defer cancel()
		if err := d.allHold(ctx, next); err != nil {
			return err
		}
		stored, err = d.system.rows(ctx)
		return err
	}))
	v := d.SoFar()
	d.ledger.edit(func() {
		for row := d.ledger.firstRow; row <= next; row++ {
			if !stored[row] {
				v.Lost++
			}
		}
		d.ledger.firstRow, d.ledger.verdict = next, Verdict{Moves: map[int]int{}}
	})
	return v
}

func (d *Deployment) allHold(ctx context.Context, row int) (err error) {
	d.ledger.edit(func() {
		if len(d.ledger.acknowledged) <= row {
			err = errors.New("no write is acknowledged")
		}
	})
	for _, m := range d.Members {
		leader := d.LeaderOf(m.Shard)
		switch {
		case err != nil:
		case leader == nil || !d.leads(ctx, leader):
			err = fmt.Errorf("the shard of %s has no leader", m.Name)
		case !d.system.holds(ctx, m, row):
			err = fmt.Errorf("%s lacks row %d", m.Name, row)
		}
	}
	return err
}
