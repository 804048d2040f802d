// Package display renders rollouts, plans and locks for people: live on a terminal, and line by line elsewhere.
//
// Begin with [Report], which renders one status, and [Screen.Watch], which shows a rollout as it goes. [Forecast] is the
// output of `stagger plan`. All of them build a page of lines with the helpers in text.go.
//
// Whatever comes from a plan or a cluster goes through rollout.Plain. Colour is always written; [Screen] removes it.
package display
