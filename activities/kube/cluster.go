package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/utils/lru"

	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/config"
)

const (
	// FieldManager is Stagger's name in managedFields. It is the user agent too, so only an apply has to name it.
	FieldManager = "stagger"
	// ManagedByLabel has the value FieldManager on the objects that Stagger keeps for itself.
	ManagedByLabel = "app.kubernetes.io/managed-by"

	// maxUnpacked bounds the entries of rollback records that a Cluster keeps decoded, and maxForeseen the results of dry runs.
	maxUnpacked = 8192
	maxForeseen = 8192

	dialTimeout   = 5 * time.Second
	verifyTimeout = 10 * time.Second
)

var (
	errOtherCluster = errors.New("another cluster now answers at this address")
	errClosed       = errors.New("the connection was closed")
)

// Cluster is a connection to one Kubernetes cluster. It is safe for concurrent use.
type Cluster struct {
	// Settings is the cluster's entry in the settings, with PodAccess filled in.
	Settings config.Cluster
	// LockNamespace holds locks, freezes and rollback records.
	LockNamespace string
	// Typed and Dynamic read live state, and write. Every request has a timeout, and a cache read that follows a write
	// shows it.
	Typed   kubernetes.Interface
	Dynamic dynamic.Interface
	// Mapper remembers discovery. Resolve also finds kinds that were installed since.
	Mapper meta.ResettableRESTMapper

	identity  string
	omitLogs  bool
	access    access
	config    *rest.Config
	transport *transport
	mirrors   *cache.Mirrors
	events    *eventQueue
	unpacked  *lru.Cache
	// Foreseen holds what dry runs have shown, for package changes.
	Foreseen *lru.Cache
	// recording keeps this process's writers of rollback records from colliding with each other. It is kept during
	// requests, so it is no mutex: behind a slow cluster, a writer must be able to give up.
	recording *semaphore.Weighted
}

// newCluster connects to a cluster, and reads its identity.
func newCluster(ctx context.Context, entry config.Cluster, access access, settings config.Settings) (*Cluster, error) {
	if entry.InCluster {
		entry.PodAccess = cmp.Or(entry.PodAccess, config.Direct)
	}
	entry.PodAccess = cmp.Or(entry.PodAccess, config.PortForward)
	c := &Cluster{
		Settings:      entry,
		LockNamespace: cmp.Or(settings.LockNamespace, metav1.NamespaceSystem),
		omitLogs:      settings.OmitLogs,
		access:        access,
		events:        newEventQueue(),
		unpacked:      lru.New(maxUnpacked),
		Foreseen:      lru.New(maxForeseen),
		recording:     semaphore.NewWeighted(1),
	}
	c.mirrors = cache.NewMirrors(entry.Name, source{c})
	if err := c.buildClients(); err != nil {
		return nil, fmt.Errorf("cluster %s: its credentials or address can't be used: %w", entry.Name, redact(err))
	}
	var err error
	if c.identity, err = c.readIdentity(ctx); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) buildClients() (err error) {
	if c.config, err = c.access.restConfig(); err != nil {
		return err
	}
	c.config.UserAgent = FieldManager
	c.config.QPS, c.config.Burst = 500, 1000
	c.config.ContentType = runtime.ContentTypeProtobuf
	c.config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	c.config.WarningHandler = rest.NoWarnings{}
	c.config.Dial = (&net.Dialer{Timeout: dialTimeout, KeepAlive: 15 * time.Second}).DialContext
	server, _, err := rest.DefaultServerUrlFor(c.config)
	if err != nil {
		return err
	}
	next, err := rest.TransportFor(c.config)
	if err != nil {
		return err
	}
	c.transport = &transport{
		next: next, cluster: c.Settings.Name, server: server, address: redactText(server.String()), wrote: c.mirrors.Expect,
	}
	client := &http.Client{Transport: c.transport}
	if c.Typed, err = kubernetes.NewForConfigAndClient(c.config, client); err != nil {
		return err
	}
	c.Mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Typed.Discovery()))
	c.Dynamic, err = dynamic.NewForConfigAndClient(c.config, client)
	return err
}

// Identity is the UID of the cluster's kube-system namespace.
func (c *Cluster) Identity() string { return c.identity }

// Resolve finds the resource of a kind, at the first of the versions that is served, or with none at the preferred one.
// For an unknown kind, meta.IsNoMatchError holds of the error, and Permanent recognises it.
func (c *Cluster) Resolve(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	mapping, err := c.Mapper.RESTMapping(kind, versions...)
	if meta.IsNoMatchError(err) {
		c.Mapper.Reset()
		return c.Mapper.RESTMapping(kind, versions...)
	}
	return mapping, err
}

func (c *Cluster) readIdentity(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, verifyTimeout, noAnswer(verifyTimeout))
	defer cancel()
	namespace, err := c.Typed.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if lost, ok := errors.AsType[*unreachable](err); ok {
		return "", lost
	}
	if apierrors.IsUnauthorized(err) {
		return "", fmt.Errorf("cluster %s at %s refused the credentials; log in again: %w", c.Settings.Name, c.transport.address, err)
	}
	if err != nil {
		return "", fmt.Errorf("identify cluster %s at %s: %w", c.Settings.Name, c.transport.address, err)
	}
	return string(namespace.UID), nil
}

// verify checks, if the connection has failed since the last check, that the same cluster is at its other end.
func (c *Cluster) verify(ctx context.Context) error {
	if !c.transport.doubted() {
		return nil
	}
	doubts := c.transport.doubts.Load()
	identity, err := c.readIdentity(ctx)
	if err != nil {
		return err
	}
	if identity != c.identity {
		return fmt.Errorf("cluster %s at %s: %w", c.Settings.Name, c.transport.address, errOtherCluster)
	}
	c.transport.cleared.Store(doubts)
	return nil
}

func (c *Cluster) close() {
	c.mirrors.Close()
	c.events.flush()
	c.transport.closeIdle()
}
