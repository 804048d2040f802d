// Package system is the annotation by which a StatefulSet declares the replicated system that it runs. It does no I/O.
//
// Begin with Declaration and Parse.
package system

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/config/plan"
)

// Annotation is on the StatefulSet's own metadata, where a change restarts no pod.
const Annotation = "stagger.dev/system"

// None is the annotation's value for a set that is to be rolled like any other, whatever it seems to run.
const None = "none"

// Declared reports whether an object's annotation declares a system, be it valid or not.
func Declared(object metav1.Object) bool {
	_, annotated := object.GetAnnotations()[Annotation]
	return annotated && !Declined(object)
}

// Declined reports whether an object's annotation is None.
func Declined(object metav1.Object) bool {
	return strings.EqualFold(strings.TrimSpace(object.GetAnnotations()[Annotation]), None)
}

// Kind names a replicated system.
type Kind string

// The kinds. Hooks stands for any other system.
const (
	Etcd    Kind = "etcd"
	Valkey  Kind = "valkey"
	Redis   Kind = "redis"
	Patroni Kind = "patroni"
	MongoDB Kind = "mongodb"
	Kafka   Kind = "kafka"
	Hooks   Kind = "hooks"
)

// Values implements strict.Enum.
func (Kind) Values() []string {
	return []string{string(Etcd), string(Valkey), string(Redis), string(Patroni), string(MongoDB), string(Kafka), string(Hooks)}
}

// UsualPort is the port on which a kind answers unless it is told otherwise. Hooks has none.
func (k Kind) UsualPort() int {
	return map[Kind]int{Etcd: 2379, Valkey: 6379, Redis: 6379, Patroni: 8008, MongoDB: 27017, Kafka: 9092}[k]
}

// The defaults and limits of a declaration.
const (
	UsualSentinelPort = 26379
	usualMaxLag       = 2 * time.Second
	// longestMaxLag keeps a reading short, since it waits that long for a member that lags.
	longestMaxLag  = 15 * time.Second
	longestTimeout = 30 * time.Second
)

// Declaration is the annotation's value. Parse fills in the defaults.
type Declaration struct {
	Kind Kind `json:"kind"`
	// Name is the same on all the sets of a namespace that are one system. The default is the set's name.
	Name string `json:"name,omitempty"`
	Port int    `json:"port,omitempty"`
	// MaxLag is how far a member may be behind its leader, and still be in sync.
	MaxLag plan.Duration `json:"maxLag,omitempty"`
	// AcceptOutage lets a pod go although one of its groups can never do without it.
	AcceptOutage bool         `json:"acceptOutage,omitempty"`
	Credentials  *Credentials `json:"credentials,omitempty"`
	TLS          *TLS         `json:"tls,omitempty"`

	// SentinelPort is for Valkey and Redis.
	SentinelPort int `json:"sentinelPort,omitempty"`
	// FirstNodeID is Kafka's node.id of the pod with the ordinal 0, for nodes that don't advertise their pods' names.
	FirstNodeID *int `json:"firstNodeID,omitempty"`

	// Timeout is how long Leader, Back, Safe and Position may take together on one pod.
	Timeout plan.Duration `json:"timeout,omitempty"`
	// Leader passes on the pod that leads.
	Leader *Hook `json:"leader,omitempty"`
	// Safe passes on a pod that may stop now.
	Safe *Hook `json:"safe,omitempty"`
	// HandOver is called on the leader before it stops. With no Leader hook it is called on every pod.
	HandOver *Hook `json:"handOver,omitempty"`
	// Back passes on a pod that is in sync.
	Back *Hook `json:"back,omitempty"`
	// Position gives a number that rises with each write. A pod is in sync only if it reaches the highest within MaxLag.
	Position *Hook `json:"position,omitempty"`
	// Restore is called once a pod has been replaced, or when the tier ends before that.
	Restore *Hook `json:"restore,omitempty"`
}

// Credentials name the Secret, in the set's namespace, that has the password.
type Credentials struct {
	Secret      string `json:"secret"`
	PasswordKey string `json:"passwordKey,omitempty"`
	// Username is the user itself, and UsernameKey the key that has it.
	Username    string `json:"username,omitempty"`
	UsernameKey string `json:"usernameKey,omitempty"`
	// Mechanism is for Kafka.
	Mechanism Mechanism `json:"mechanism,omitempty"`
}

// Mechanism is a SASL mechanism.
type Mechanism string

// The mechanisms.
const (
	Plain    Mechanism = "PLAIN"
	Scram256 Mechanism = "SCRAM-SHA-256"
	Scram512 Mechanism = "SCRAM-SHA-512"
)

// Values implements strict.Enum.
func (Mechanism) Values() []string {
	return []string{string(Plain), string(Scram256), string(Scram512)}
}

// TLS names the Secret, in the set's namespace, that has the certificates.
type TLS struct {
	Secret string `json:"secret"`
	// CAKey has the authority that signed the members' certificates.
	CAKey string `json:"caKey,omitempty"`
	// CertKey and KeyKey have the client's certificate. Under their default names they may be missing.
	CertKey string `json:"certKey,omitempty"`
	KeyKey  string `json:"keyKey,omitempty"`
	// ServerName is the name that a member's certificate must have. It may hold ${pod}.
	ServerName string `json:"serverName,omitempty"`
}

// A Hook is an HTTP call to a pod, or a command in it. Its texts may hold ${pod}, and those of HandOver ${successor}.
type Hook struct {
	HTTP *Call    `json:"http,omitempty"`
	Exec []string `json:"exec,omitempty"`
	// Container runs the command. The default is the pod's default container.
	Container string `json:"container,omitempty"`
}

// A Call passes if its status is from 200 to 299 and, if it has a Field, the answer's JSON has the value there.
type Call struct {
	Port   int    `json:"port"`
	Path   string `json:"path,omitempty"`
	Method Method `json:"method,omitempty"`
	// Body is sent as JSON.
	Body string `json:"body,omitempty"`
	// Field is a path of keys, with dots between them. With neither Equals nor AtLeast, it must be true.
	Field   string `json:"field,omitempty"`
	Equals  string `json:"equals,omitempty"`
	AtLeast *int   `json:"atLeast,omitempty"`
}

// Method is an HTTP method.
type Method string

// Values implements strict.Enum.
func (Method) Values() []string { return []string{"GET", "POST", "PUT", "PATCH", "DELETE"} }

// NamedHook is a hook with its key in the annotation.
type NamedHook struct {
	Key string
	*Hook
}

// AllHooks lists the hooks that are set.
func (d Declaration) AllHooks() (set []NamedHook) {
	all := []NamedHook{
		{"leader", d.Leader}, {"safe", d.Safe}, {"handOver", d.HandOver}, {"back", d.Back}, {"position", d.Position}, {"restore", d.Restore},
	}
	for _, hook := range all {
		if hook.Hook != nil {
			set = append(set, hook)
		}
	}
	return set
}

// Ports lists the ports of a pod that Stagger calls.
func (d Declaration) Ports() (ports []int) {
	for _, port := range []int{d.Port, d.SentinelPort} {
		if port != 0 {
			ports = append(ports, port)
		}
	}
	for _, hook := range d.AllHooks() {
		if hook.HTTP != nil {
			ports = append(ports, hook.HTTP.Port)
		}
	}
	return ports
}

// Secrets names the Secrets that Stagger reads.
func (d Declaration) Secrets() (names []string) {
	if d.Credentials != nil {
		names = append(names, d.Credentials.Secret)
	}
	if d.TLS != nil {
		names = append(names, d.TLS.Secret)
	}
	return names
}
