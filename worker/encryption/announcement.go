package encryption

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/proto"
)

// An announcement names a worker's keys. It ends the identity under which the worker polls, which Temporal lists. So a command
// learns of a mismatch before it stores a plan in plain text, or a control that no worker can read.
type announcement struct {
	writing KeyID
	reading []KeyID
}

var announced = regexp.MustCompile(` encrypts:(\w+) decrypts:([\w,]+)$`)

func (k Keys) announcement() announcement { return announcement{writing: k.writing, reading: k.ids()} }

func (a announcement) writingName() string { return cmp.Or(string(a.writing), noKey) }

// String is empty for a worker with no keys.
func (a announcement) String() string {
	if len(a.reading) == 0 {
		return ""
	}
	return " encrypts:" + a.writingName() + " decrypts:" + join(a.reading)
}

func announcementIn(identity string) announcement {
	var a announcement
	found := announced.FindStringSubmatch(identity)
	if found == nil {
		return a
	}
	if found[1] != noKey {
		a.writing = KeyID(found[1])
	}
	for id := range strings.SplitSeq(found[2], ",") {
		a.reading = append(a.reading, KeyID(id))
	}
	return a
}

// understands reports whether one side can read what the other writes.
func (a announcement) understands(other announcement) bool {
	return other.writing == "" || slices.Contains(a.reading, other.writing)
}

// announce returns a worker's poll with its keys named. It does the same for a worker's farewell, by whose identity Temporal
// takes it off the list.
func (k Keys) announce(request proto.Message) proto.Message {
	switch r := request.(type) {
	case *workflowservice.PollWorkflowTaskQueueRequest:
		r = proto.CloneOf(r)
		r.Identity += k.announcement().String()
		return r
	case *workflowservice.PollActivityTaskQueueRequest:
		r = proto.CloneOf(r)
		r.Identity += k.announcement().String()
		return r
	case *workflowservice.ShutdownWorkerRequest:
		r = proto.CloneOf(r)
		r.Identity += k.announcement().String()
		return r
	}
	return request
}

// Match fails unless these keys and those of a worker, given by its identity, can each read what the other writes.
func (k Keys) Match(workerIdentity string) error {
	own, worker := k.announcement(), announcementIn(workerIdentity)
	switch {
	case !own.understands(worker) && len(own.reading) == 0:
		return fmt.Errorf("the workers encrypt with key %q, and %s is not set", worker.writing, setting)
	case !own.understands(worker):
		return fmt.Errorf("the workers encrypt with key %q, which %s lacks: that has %s", worker.writing, setting, join(own.reading))
	case !worker.understands(own):
		return fmt.Errorf("the workers lack key %q, which comes first in %s: give it to them, and allow a minute for them to say so", own.writing, setting)
	}
	return nil
}

func join(ids []KeyID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = string(id)
	}
	return strings.Join(names, ",")
}
