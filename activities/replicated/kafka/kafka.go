// Package kafka reads a Kafka cluster under KRaft. A broker that is told to stop moves its leaders itself, and so does a
// controller, so there is no hand-over. Begin with Driver.Observe. view.go makes the view, with no I/O.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// Driver is the driver of Kafka.
type Driver struct{}

// Observe implements driver.Driver.
func (Driver) Observe(ctx context.Context, pods driver.Pods) (quorum.View, error) {
	r, err := read(ctx, pods)
	if err != nil {
		return quorum.View{}, err
	}
	return r.view(), nil
}

// read asks each pod whether it answers as a broker, and one of them for the rest.
func read(ctx context.Context, pods driver.Pods) (*reading, error) {
	listings := driver.AskAll(ctx, pods, func(ctx context.Context, pod driver.Pod) (brokers []kmsg.MetadataResponseBroker, err error) {
		err = with(pod, func(c client) error {
			brokers, err = c.brokers(ctx)
			return err
		})
		return brokers, err
	})
	if err := listings.RequireAny(); err != nil {
		return nil, err
	}
	const witnessesTried = 3
	var failures []error
	for _, witness := range listings.Names()[:min(witnessesTried, len(listings.Of))] {
		r := &reading{pods: pods, silent: listings.Errors, witness: witness, brokers: listings.Of[witness]}
		err := with(pods.Named(witness), func(c client) error { return r.readCluster(ctx, c) })
		if err == nil {
			return r, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", witness, err))
	}
	return nil, failures[0]
}

func (r *reading) readCluster(ctx context.Context, c client) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*driver.AnswerTimeout)
	defer cancel()
	if r.controllers, err = c.controllers(ctx); err != nil {
		return err
	}
	r.identify()
	own, identified := r.idOf[r.witness]
	if identified && !r.followsControllers(own) {
		return errors.New("its metadata is stale")
	}
	if identified && len(r.controllers.hosts) == 0 {
		r.readStaticVoters(ctx, c, own)
	}
	if r.onDisk, err = c.topicsOnDisk(ctx); err != nil {
		return err
	}
	if r.partitions, err = c.partitions(ctx); err != nil {
		return err
	}
	var topics []string
	for _, p := range r.partitions {
		topics = append(topics, p.topic)
	}
	r.format = c.metadataVersion(ctx)
	r.minInSync, err = c.minInSync(ctx, slices.Compact(topics))
	return err
}

// readStaticVoters finds the controllers' hosts in a broker's settings, where they are written as ID@HOST:PORT. Without them
// a pod that is only a controller needs firstNodeID.
func (r *reading) readStaticVoters(ctx context.Context, c client, broker int32) {
	name := strconv.Itoa(int(broker))
	values, _ := c.setting(ctx, kmsg.ConfigResourceTypeBroker, "controller.quorum.voters", name)
	for voter := range strings.SplitSeq(values[name], ",") {
		number, host, _ := strings.Cut(strings.TrimSpace(voter), "@")
		if id, err := strconv.ParseInt(number, 10, 32); err == nil {
			r.controllers.hosts[int32(id)] = host
		}
	}
	r.identify()
}

// HandOver implements driver.Driver. No group of Kafka's asks for one.
func (Driver) HandOver(context.Context, driver.Pods, driver.Move) error {
	return errors.New("a Kafka node hands over by itself as it stops")
}

// Restore implements driver.Restorer. It gives a broker the lead of its partitions back, once it is in sync. Kafka would
// take up to five minutes to, in which the roll would pile all leaders on a few brokers. A user who may not elect leaders
// leaves it to Kafka.
func (Driver) Restore(ctx context.Context, pods driver.Pods, pod string, _ []driver.Mark) error {
	r, err := read(ctx, pods)
	if err != nil {
		return err
	}
	id, identified := r.idOf[pod]
	due := slices.DeleteFunc(r.partitions, func(p partition) bool { return !identified || p.replicas[0] != id || p.leader == id })
	if len(due) == 0 {
		return nil
	}
	if behind := slices.IndexFunc(due, func(p partition) bool { return !slices.Contains(p.inSync, id) }); behind >= 0 {
		return fmt.Errorf("it is not in sync for %s, so it can't lead that again", due[behind])
	}
	return with(pods.Named(r.witness), func(c client) error { return c.electPreferred(ctx, due) })
}
