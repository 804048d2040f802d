// Stagger rolls a change through Kubernetes fleets, one failure domain at a time.
package main

import (
	"os"

	"stagger.dev/stagger/starter"
	"stagger.dev/stagger/worker/reaper"
)

// version is set by -ldflags '-X main.version=v1.2.3'.
var version string

func main() {
	reaper.TakeOverIfFirst()
	os.Exit(starter.Program{Version: version, Embedded: embeddedServer()}.Main())
}
