// Package reaper lets stagger be the first process of a container.
//
// That process inherits every orphan, such as the background job of a node action or the master connection of ssh, and must
// collect its exit or leave a zombie. A worker can't do that itself, since it would take the exits that os/exec waits for. So
// the first process only reaps, and runs the program again as its child.
package reaper
