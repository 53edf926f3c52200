//go:build unix

package pgtest

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Server is a PostgreSQL server that one test may crash and damage. It listens
// only on a socket in its own directory.
//
// Unless a session turns synchronous_commit on, its commits stay in memory for
// seconds, and a crash loses them. It never syncs to disk, because the machine
// does not crash with it.
type Server struct {
	URL      string // connects as the superuser, "payonce"
	Password string // the password in URL
	Dir      string // holds the socket
	Data     string // the data directory

	binDir  string
	workDir workDir
	running *exec.Cmd
}

// NewServer starts a server that is removed when the test ends. It skips the test
// if PostgreSQL's server programs are not installed, or if [Env] is not set,
// although it never connects to the server named there.
func NewServer(t testing.TB) *Server {
	t.Helper()
	s := newEmptyServer(t, rand.Text())
	s.workDir.writeFile(t, "password", s.Password)
	s.run(t, "initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--username=payonce", "--pwfile=password", "--auth=password")
	s.Start(t)
	return s
}

// NewStandby starts a streaming standby of s, from a copy made by pg_basebackup.
// It replays later commits a day late, so a test never sees them there.
func (s *Server) NewStandby(t testing.TB) *Server {
	t.Helper()
	standby := newEmptyServer(t, s.Password)
	standby.run(t, "pg_basebackup", "--dbname", s.URL, "--no-sync", "--checkpoint=fast", "--write-recovery-conf")
	standby.Start(t)
	return standby
}

// RequireStandby makes commits wait for a standby of s, which must be running.
func (s *Server) RequireStandby(t testing.TB) {
	t.Helper()
	Exec(t, s.URL, "ALTER SYSTEM SET synchronous_standby_names = '*'")
	Exec(t, s.URL, "SELECT pg_reload_conf()")
	conn, err := pgx.Connect(t.Context(), s.URL)
	must(t, err)
	defer conn.Close(t.Context())
	for ready := false; !ready; time.Sleep(10 * time.Millisecond) {
		must(t, conn.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')").Scan(&ready))
	}
	Exec(t, s.URL, "CHECKPOINT") // Commits obey the setting only once the checkpointer has read it.
}

// Promote makes a standby a primary, once it has replayed what it has received.
func (s *Server) Promote(t testing.TB) {
	t.Helper()
	s.run(t, "pg_ctl", "promote", "--wait")
}

// newEmptyServer returns a server that has no data directory yet.
func newEmptyServer(t testing.TB, password string) *Server {
	t.Helper()
	sharedServerURL(t)
	out, _ := exec.Command("pg_config", "--bindir").Output()
	binDir := strings.TrimSpace(string(out))
	if _, err := os.Stat(filepath.Join(binDir, "initdb")); err != nil {
		t.Skip("needs PostgreSQL's server programs, in the directory that `pg_config --bindir` prints")
	}
	dir := newWorkDir(t)
	s := &Server{
		URL:      dir.url(password),
		Password: password,
		Dir:      dir.path,
		Data:     filepath.Join(dir.path, "data"),
		binDir:   binDir,
		workDir:  dir,
	}
	t.Cleanup(func() { s.Crash(t) })
	return s
}

// run runs one of PostgreSQL's programs on the data directory, to its end.
func (s *Server) run(t testing.TB, program string, args ...string) {
	t.Helper()
	cmd := s.workDir.command(filepath.Join(s.binDir, program), append(args, "-D", s.Data)...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// Start starts a server that has crashed, and returns once it has recovered.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	s.running = s.workDir.start(t, filepath.Join(s.binDir, "postgres"),
		"-D", s.Data, "-k", s.Dir, "-p", port, "--listen_addresses=", "--shared_buffers=16MB",
		"--fsync=off", "--synchronous_commit=off", "--wal_writer_delay=10s", "--recovery_min_apply_delay=1d")
	s.workDir.waitUntilReady(t, s.URL)
}

// Crash stops the server in immediate mode, as "pg_ctl stop -m immediate" does:
// every session ends at once, and nothing more is written.
func (s *Server) Crash(t testing.TB) {
	t.Helper()
	if server := s.running; server != nil {
		s.running = nil
		must(t, errors.Join(server.Process.Signal(syscall.SIGQUIT), server.Wait()))
	}
}
