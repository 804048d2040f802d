//go:build !linux

package reaper

// TakeOverIfFirst returns at once, since only Linux has such containers.
func TakeOverIfFirst() {}
