package kube

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/rollout"
)

const (
	maxPendingEvents = 256
	maxEventBytes    = 1024
	flushTimeout     = 2 * time.Second
)

// eventQueue bounds the Events that are on their way.
type eventQueue struct{ slots *semaphore.Weighted }

func newEventQueue() *eventQueue { return &eventQueue{semaphore.NewWeighted(maxPendingEvents)} }

// flush waits a moment for the Events that are on their way.
func (q *eventQueue) flush() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if q.slots.Acquire(ctx, maxPendingEvents) == nil {
		q.slots.Release(maxPendingEvents)
	}
}

// RecordEvent records a Kubernetes Event on an object, in the background. An Event that can't be sent is dropped.
func (c *Cluster) RecordEvent(owner rollout.Owner, object rollout.Object, reason, message string) {
	if object.Name == "" || !c.events.slots.TryAcquire(1) {
		return
	}
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:    cmp.Or(object.Namespace, metav1.NamespaceDefault),
			GenerateName: ObjectName("stagger", object.Name) + "-",
			Annotations:  map[string]string{RolloutAnnotation: owner.Name},
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: object.APIVersion, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name, UID: types.UID(object.UID),
		},
		Type: corev1.EventTypeNormal, Reason: reason,
		Message: rollout.Clip(rollout.Plain(fmt.Sprintf("Rollout %s: %s", owner.Name, message)), maxEventBytes),
		Source:  corev1.EventSource{Component: FieldManager}, ReportingController: FieldManager,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	inBackground(func() {
		defer c.events.slots.Release(1)
		_, _ = c.Typed.CoreV1().Events(event.Namespace).Create(context.Background(), event, metav1.CreateOptions{})
	})
}
