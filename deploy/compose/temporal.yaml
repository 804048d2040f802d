# The server's dynamic configuration.

# A task that is handed to a worker in the instant at which it stops would otherwise have to time out.
frontend.enableCancelWorkerPollsOnShutdown: [{value: true}]

# With one partition a task always meets a waiting worker, and is never forwarded.
matching.numTaskqueueReadPartitions: [{value: 1}]
matching.numTaskqueueWritePartitions: [{value: 1}]

# A timer, and so a retry, fires no sooner than this after it is set. The default allows for the clocks of several hosts.
history.timerProcessorMaxTimeShift: [{value: 100ms}]

# How soon a new namespace or search attribute can be used.
system.namespaceCacheRefreshInterval: [{value: 1s}]

# It would call the Internet.
frontend.enableServerVersionCheck: [{value: false}]

# The HTTP API is not published, but on Linux a web page could point its own domain at the container's address.
frontend.httpAllowedHosts: [{value: ["localhost:*", "127.0.0.1:*", "temporal:*"]}]
