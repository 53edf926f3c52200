// Package crashtest holds the tests that take the real client, the durable
// journals and the sandbox's ledger through a service's failures: a journal
// that fails, workers that are killed or frozen, a database that restarts or fails over, a
// SQLite file that loses its log or meets a stale one, and an upgrade. It has no code of its own.
//
//	export PAYONCE_TEST_POSTGRES=postgres://postgres:password@localhost:5432/postgres
//	go test ./journal/... ./internal/crashtest
//	go test ./internal/crashtest -run StaleLog -stale-log-runs 100
//	go test ./internal/crashtest -run OnChain -tags slow # takes a minute or two
//
// Workers are real processes, which get SIGKILL or SIGSTOP. No test cuts the power. The tests that
// crash PostgreSQL start a server of their own, from the programs in pg_config --bindir, and some
// need pgbouncer. The test of a bind mount mounts only where the process may, as root on Linux.
package crashtest
