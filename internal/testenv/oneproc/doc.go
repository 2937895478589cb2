// Package oneproc has a test binary use one processor under the race detector. Tests import it, for its
// side effect, if they run many goroutines in a [testing/synctest] bubble.
//
// Go 1.26 gives all timers of a bubble one race context, and the detector crashes if two threads fire
// them at once (https://go.dev/issue/78156). It finds races on one processor too.
package oneproc
