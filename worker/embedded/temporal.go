package embedded

import (
	"log/slog"
	"path/filepath"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/schema/sqlite"
	"go.temporal.io/server/temporal"
	"google.golang.org/protobuf/types/known/durationpb"

	"stagger.dev/stagger/rollout"
)

const (
	clusterName = "stagger"
	namespace   = "default"
	retention   = 90 * 24 * time.Hour
)

// startTemporal starts the services on free ports, and returns the frontend's address. Membership is static: nothing
// gossips, and the database keeps no address that a restart would wait for.
func startTemporal(dir string, demanded credential, health *health, logger *slog.Logger) (string, error) {
	mutualTLS, err := demanded.tlsConfig()
	if err != nil {
		return "", err
	}
	store := &config.SQL{
		PluginName: sqliteplugin.PluginName, DatabaseName: uriPath(filepath.Join(dir, databaseFile)), ConnectAttributes: pragmas(),
	}
	if err := createNamespace(store); err != nil {
		return "", err
	}
	// Temporal's own worker service, for schedules and batch jobs, needs a host entry but is not run.
	hosts := map[primitives.ServiceName]static.Hosts{primitives.WorkerService: static.SingleLocalHost(onLoopback(0))}
	services := map[string]config.Service{}
	var names []string
	for _, name := range []primitives.ServiceName{primitives.FrontendService, primitives.HistoryService, primitives.MatchingService} {
		port, err := reservePort()
		if err != nil {
			return "", err
		}
		names = append(names, string(name))
		hosts[name] = static.SingleLocalHost(onLoopback(port))
		services[string(name)] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnIP: loopbackIP}}
	}
	frontend := hosts[primitives.FrontendService].Self
	server, err := temporal.NewServer(
		temporal.WithConfig(serverConfig(store, services, frontend)),
		temporal.ForServices(names),
		temporal.WithStaticHosts(hosts),
		temporal.WithTLSConfigFactory(sameTLS{mutualTLS}),
		temporal.WithDynamicConfigClient(tuning()),
		temporal.WithLogger(serverLog{logger, health}),
		temporal.WithChainedFrontendGrpcInterceptors(health.intercept),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return authorization.NewNoopClaimMapper() }),
	)
	if err != nil {
		return "", err
	}
	return frontend, server.Start()
}

// createNamespace leaves an existing namespace alone. Its ID names this installation in the clusters' locks.
func createNamespace(store *config.SQL) error {
	attributes := map[string]enums.IndexedValueType{rollout.AttributeState: enums.INDEXED_VALUE_TYPE_KEYWORD}
	created, err := sqlite.NewNamespaceConfig(clusterName, namespace, false, attributes)
	if err != nil {
		return err
	}
	created.Detail.Config.Retention = durationpb.New(retention)
	return sqlite.CreateNamespaces(store, created)
}

// serverConfig describes one Temporal cluster with one history shard, all in one database.
func serverConfig(store *config.SQL, services map[string]config.Service, frontend string) *config.Config {
	const storeName = "sqlite"
	return &config.Config{
		Global: config.Global{Membership: config.Membership{BroadcastAddress: loopbackIP}},
		Persistence: config.Persistence{
			DefaultStore: storeName, VisibilityStore: storeName, NumHistoryShards: 1,
			DataStores: map[string]config.DataStore{storeName: {SQL: store}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10, MasterClusterName: clusterName, CurrentClusterName: clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		Services:            services,
		PublicClient:        config.PublicClient{HostPort: frontend},
	}
}

// tuning fits a server that is built for thousands of workflows to one that runs a few, and restarts often.
func tuning() dynamicconfig.StaticClient {
	return dynamicconfig.StaticClient{
		// It would call the Internet.
		dynamicconfig.EnableServerVersionCheck.Key(): false,
		// With one partition a task always meets a waiting poller, and is never forwarded.
		dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
		dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,
		// A worker that stops finishes the tasks that are on their way to it, which would otherwise have to time out.
		dynamicconfig.EnableCancelWorkerPollsOnShutdown.Key(): true,
		// The children of a rollout reuse one ID in quick succession.
		dynamicconfig.WorkflowIdReuseMinimalInterval.Key(): time.Duration(0),
		// A timer fires no sooner than this after it is set. The default, a second, allows for clocks of several hosts.
		dynamicconfig.TimerProcessorMaxTimeShift.Key(): 50 * time.Millisecond,
		// Finished tasks that are not yet deleted run again at the next start, ahead of those that matter.
		dynamicconfig.TransferProcessorUpdateAckInterval.Key():   5 * time.Second,
		dynamicconfig.TimerProcessorUpdateAckInterval.Key():      5 * time.Second,
		dynamicconfig.VisibilityProcessorUpdateAckInterval.Key(): 5 * time.Second,
		// A rollout's children are terminated with it by the history service, however many there are.
		dynamicconfig.EnableParentClosePolicyWorker.Key():                false,
		dynamicconfig.FrontendMaxNamespaceVisibilityRPSPerInstance.Key(): 100,
		// All of these goroutines would share one database connection.
		dynamicconfig.TransferProcessorSchedulerWorkerCount.Key():               32,
		dynamicconfig.TimerProcessorSchedulerWorkerCount.Key():                  8,
		dynamicconfig.VisibilityProcessorSchedulerWorkerCount.Key():             2,
		dynamicconfig.MemoryTimerProcessorSchedulerWorkerCount.Key():            2,
		dynamicconfig.ReplicationProcessorSchedulerWorkerCount.Key():            1,
		dynamicconfig.ReplicationLowPriorityProcessorSchedulerWorkerCount.Key(): 1,
	}
}
