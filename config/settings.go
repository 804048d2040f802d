package config

// Settings is the configuration of one stagger process.
type Settings struct {
	// StateDir holds the embedded server's data.
	StateDir  string   `mapstructure:"stateDir"`
	TaskQueue string   `mapstructure:"taskQueue"`
	Embedded  Embedded `mapstructure:"embedded"`
	// Kubeconfig replaces the usual search for one.
	Kubeconfig string `mapstructure:"kubeconfig"`
	// Context stands in for the kubeconfig's current context. Only --context sets it, as with kubectl.
	Context string `mapstructure:"-"`
	// LockNamespace holds locks, freezes and rollback records. All who roll a cluster must use the same one.
	LockNamespace string `mapstructure:"lockNamespace"`
	// OmitLogs keeps the logs of pods out of failure reports, and so out of the history.
	OmitLogs bool `mapstructure:"omitLogs"`
	// Encryption is for what Stagger stores in Temporal.
	Encryption Encryption `mapstructure:"encryption"`
	// MonitorAddress is where `worker` and `serve` answer probes and scrapes. If it is empty, they don't.
	MonitorAddress string `mapstructure:"monitorAddress"`
	// Clusters, if empty, are the kubeconfig's contexts.
	Clusters     []Cluster    `mapstructure:"clusters"`
	Endpoints    []Endpoint   `mapstructure:"endpoints"`
	NodeActions  []NodeAction `mapstructure:"nodeActions"`
	Placeholders Placeholders `mapstructure:"placeholders"`
}

// Placeholders are the pods that hold room for those of a node which is about to be drained.
type Placeholders struct {
	// Namespace defaults to the lock namespace.
	Namespace string `mapstructure:"namespace"`
	// Image is one that does nothing, and runs as any user.
	Image string `mapstructure:"image"`
}

// Encryption has the keys of payloads.
type Encryption struct {
	// KeyFile holds a key on each line. If it is empty, nothing is encrypted.
	KeyFile string `mapstructure:"keyFile"`
}

// Embedded has the ports of the embedded server. Zero picks a free one.
type Embedded struct {
	Port   int `mapstructure:"port"`
	UIPort int `mapstructure:"uiPort"`
}

// Cluster is a Kubernetes cluster that plans may name.
type Cluster struct {
	Name string `mapstructure:"name"`
	// Context is the kubeconfig context. It defaults to the name.
	Context string `mapstructure:"context"`
	// InCluster uses the service account of the worker's own pod.
	InCluster bool              `mapstructure:"inCluster"`
	Labels    map[string]string `mapstructure:"labels"`
	PodAccess PodAccess         `mapstructure:"podAccess"`
	// TaskQueue sends the cluster's activities to a worker of its own, which alone needs its credentials.
	TaskQueue string `mapstructure:"taskQueue"`
	AWS       AWS    `mapstructure:"aws"`
}

// PodAccess is how the worker reaches a pod's ports.
type PodAccess string

// The ways to reach a pod. The empty value means Direct in the worker's own cluster, else PortForward.
const (
	Direct      PodAccess = "Direct"
	PortForward PodAccess = "PortForward"
)

// Values lists the valid spellings.
func (PodAccess) Values() []string { return []string{string(Direct), string(PortForward)} }

// Endpoint is a service that plans may name. Exactly one of Prometheus, Webhook, Slack and Vtctld is set.
type Endpoint struct {
	Name string `mapstructure:"name"`
	// Cluster scopes the endpoint, so that one name can mean another address in each cluster.
	Cluster    string `mapstructure:"cluster"`
	Prometheus string `mapstructure:"prometheus"`
	Webhook    string `mapstructure:"webhook"`
	Slack      *Slack `mapstructure:"slack"`
	Vtctld     string `mapstructure:"vtctld"`
	// TokenFile holds a bearer token. It is read for each request.
	TokenFile string `mapstructure:"tokenFile"`
	// Username and PasswordFile are basic authentication, or vtctld's static credentials.
	Username     string `mapstructure:"username"`
	PasswordFile string `mapstructure:"passwordFile"`
	TLS          *TLS   `mapstructure:"tls"`
}

// Slack is an incoming webhook, whose URL is a credential.
type Slack struct {
	URLFile string `mapstructure:"urlFile"`
}

// TLS configures the connection to an endpoint.
type TLS struct {
	CAFile     string `mapstructure:"caFile"`
	CertFile   string `mapstructure:"certFile"`
	KeyFile    string `mapstructure:"keyFile"`
	ServerName string `mapstructure:"serverName"`
}
