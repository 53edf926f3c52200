// Package simulation runs the real clients against the sandbox under seeded
// faults, on a simulated clock, and checks every result against the ledger. It
// has only tests.
//
//	go test ./internal/simulation                            # the fixed seeds
//	go test ./internal/simulation -v -seeds 10000 -from 5000 # any others
//	go test ./internal/simulation -seeds 5000 -only lowFunds # only plans with these traits
//	go test ./internal/simulation -v -run Teeth -mutate      # without each safety rule
//
// A seed gives a plan (plan_test.go, hazards_test.go). A world runs it (world_test.go), then stops
// the faults and calls again (settle_test.go). The audit checks what each call reported
// (audit_test.go), with only the exceptions that the guarantee states (excuses_test.go).
//
// A seed fixes the plan, but not Go's scheduling or the clients' jitter, so a
// failure prints the plan and what happened. Add -count to repeat a rare one.
package simulation
