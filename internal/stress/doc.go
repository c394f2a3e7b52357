// Package stress holds the tests that put drip's promises under load on the real
// clock. Run them with .ci/stress.
package stress
