package sandbox

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"stagger.dev/stagger/testsuite/process"
)

const (
	agentWorkers = 16
	nodeIndex    = "node"
)

// The agent plays the kubelet of every node, from one informer.
type agent struct {
	client  kubernetes.Interface
	seed    uint64
	subnet  int
	port    int
	pods    cache.Indexer
	queue   workqueue.TypedDelayingInterface[string]
	running sync.WaitGroup

	mu         sync.Mutex
	scripts    map[scriptKey]Script
	directions map[types.UID]directions
	machines   map[string]machine
	lives      map[string]*life
	addresses  map[string]bool
	nextHost   uint16
}

// directions are what a test has said about one pod.
type directions struct {
	mayStart, mayStop bool
	outcome           Outcome
	// blips counts the calls of Blip that are under way.
	blips int
}

// A machine is the state behind a Node. The zero value is up.
type machine struct {
	down, gone bool
	// ceded says that a real kubelet runs the node.
	ceded bool
	// crashesDaemons is set by CrashDaemons.
	crashesDaemons bool
	// boots counts the reboots, and kubelets the restarts of the kubelet alone.
	boots, kubelets int
}

// orders are all that decides a pod's next state, read at one instant.
type orders struct {
	directions
	machine
	script    Script
	container string
}

func (c *Cluster) startAgent(ctx context.Context) error {
	subnet, err := process.ReserveSubnet()
	if err != nil {
		return err
	}
	c.onStop(subnet.Release)
	c.agent = &agent{
		client: c.Client, seed: c.options.Seed, subnet: subnet.Number,
		queue:   workqueue.NewTypedDelayingQueue[string](),
		scripts: map[scriptKey]Script{}, directions: map[types.UID]directions{}, machines: map[string]machine{},
		lives: map[string]*life{}, addresses: map[string]bool{},
	}
	lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
	c.onStop(func() {
		stop()
		c.agent.queue.ShutDown()
		c.agent.running.Wait()
	})
	if err := c.serveKubelet(); err != nil {
		return err
	}
	return c.agent.start(lifetime)
}

func (a *agent) start(ctx context.Context) error {
	scheduled := fields.OneTermNotEqualSelector("spec.nodeName", "")
	informer := cache.NewSharedIndexInformer(
		cache.NewListWatchFromClient(a.client.CoreV1().RESTClient(), "pods", "", scheduled), &corev1.Pod{}, 0,
		cache.Indexers{
			cache.NamespaceIndex: cache.MetaNamespaceIndexFunc,
			nodeIndex:            func(pod any) ([]string, error) { return []string{pod.(*corev1.Pod).Spec.NodeName}, nil },
		})
	a.pods = informer.GetIndexer()
	if err := informer.SetTransform(dropManagedFields); err != nil {
		return err
	}
	enqueue := func(pod any) {
		if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(pod); err == nil {
			a.queue.Add(key)
		}
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: enqueue, DeleteFunc: enqueue, UpdateFunc: func(_, pod any) { enqueue(pod) },
	}); err != nil {
		return err
	}
	// Tests stop the API server on purpose and the informer recovers by itself, so its complaints are discarded.
	go informer.RunWithContext(klog.NewContext(ctx, klog.Logger{}))
	for range agentWorkers {
		a.running.Go(func() { a.work(ctx) })
	}
	return nil
}

func dropManagedFields(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields = nil
	}
	return object, nil
}

func (a *agent) work(ctx context.Context) {
	for {
		key, closed := a.queue.Get()
		if closed {
			return
		}
		if err := a.sync(ctx, key); err != nil {
			a.queue.AddAfter(key, 200*time.Millisecond)
		}
		a.queue.Done(key)
	}
}

// change edits the agent's state, then has it look again at a namespace's pods, or at all pods.
func (a *agent) change(namespace string, edit func()) {
	a.mu.Lock()
	edit()
	a.mu.Unlock()
	if namespace != "" {
		a.revisit(cache.NamespaceIndex, namespace)
		return
	}
	for _, key := range a.pods.ListKeys() {
		a.queue.Add(key)
	}
}

func (a *agent) revisit(index, value string) {
	keys, _ := a.pods.IndexKeys(index, value)
	for _, key := range keys {
		a.queue.Add(key)
	}
}

func (a *agent) orders(pod *corev1.Pod) orders {
	a.mu.Lock()
	defer a.mu.Unlock()
	o := orders{directions: a.directions[pod.UID], machine: a.machines[pod.Spec.NodeName]}
	o.script, o.container = chooseScript(a.scripts, pod)
	if controller := metav1.GetControllerOfNoCopy(pod); o.crashesDaemons && controller != nil && controller.Kind == "DaemonSet" {
		o.script.Outcome = CrashLoop
	}
	return o
}

func (a *agent) life(key string) *life {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.lives[key]
}

func (a *agent) admit(key string, pod *corev1.Pod) *life {
	a.mu.Lock()
	defer a.mu.Unlock()
	l := &life{uid: pod.UID, admitted: time.Now(), machine: a.machines[pod.Spec.NodeName], log: &logBuffer{}}
	l.since = l.admitted
	for l.ip == "" || a.addresses[l.ip] {
		a.nextHost++
		l.ip = fmt.Sprintf("127.%d.%d.%d", a.subnet, a.nextHost/254%256, a.nextHost%254+1)
	}
	a.addresses[l.ip] = true
	a.lives[key] = l
	return l
}

func (a *agent) forget(key string, l *life) {
	l.container.stop()
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.lives, key)
	delete(a.directions, l.uid)
	delete(a.addresses, l.ip)
}
