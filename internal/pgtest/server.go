//go:build unix

package pgtest

import (
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Server is a PostgreSQL server that one test may crash and damage. It listens
// only on a socket in its own directory.
//
// Unless a session asks for more, its commits stay in memory for seconds, where
// a crash loses them. It never syncs, as its machine does not crash with it.
type Server struct {
	URL      string // of its superuser, "payonce"
	Password string // as in URL
	Data     string // the data directory

	bin, dir string
	owner    *syscall.Credential // nil: the test's own user
	running  *exec.Cmd
}

// NewServer starts a server that is removed when the test ends. It skips the test
// if [Env] is not set, though it never touches the server named there, or if
// PostgreSQL's server programs are not installed.
func NewServer(t testing.TB) *Server {
	t.Helper()
	shared(t)
	out, _ := exec.Command("pg_config", "--bindir").Output()
	bin := strings.TrimSpace(string(out))
	if _, err := os.Stat(filepath.Join(bin, "initdb")); err != nil {
		t.Skip("needs PostgreSQL's server programs, in the directory that `pg_config --bindir` prints")
	}
	dir, err := os.MkdirTemp("", "pgtest") //nolint:usetesting // t.TempDir is closed to other users, and too long for a socket
	must(t, err)
	s := &Server{Password: rand.Text(), Data: filepath.Join(dir, "data"), bin: bin, dir: dir}
	s.URL = "postgres://payonce:" + s.Password + "@/postgres?port=5432&host=" + url.QueryEscape(dir)
	t.Cleanup(func() {
		s.Crash(t)
		must(t, os.RemoveAll(dir))
	})

	must(t, os.WriteFile(filepath.Join(dir, "password"), []byte(s.Password), 0o644)) // dir is private
	if os.Geteuid() == 0 {
		s.owner = nobody(t) // PostgreSQL refuses to run as root
		must(t, os.Chown(dir, int(s.owner.Uid), int(s.owner.Gid)))
		must(t, os.Chown(filepath.Join(dir, "password"), int(s.owner.Uid), int(s.owner.Gid)))
	}
	initdb := s.command("initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--username=payonce", "--pwfile=password", "--auth=password")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	s.Start(t)
	return s
}

// Start starts a server that has crashed, and returns once it has recovered.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	must(t, err)
	defer log.Close()
	server := s.command("postgres", "-k", s.dir, "-p", "5432", "--listen_addresses=", "--shared_buffers=16MB",
		"--fsync=off", "--synchronous_commit=off", "--wal_writer_delay=10s")
	server.Stderr = log
	must(t, server.Start())
	s.running = server

	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		conn, err := pgx.Connect(t.Context(), s.URL)
		if err == nil {
			must(t, conn.Close(t.Context()))
			return
		}
		if time.Since(start) > time.Minute {
			said, _ := os.ReadFile(log.Name())
			t.Fatalf("the server did not start: %v\n%s", err, said)
		}
	}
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

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"PGDATA=" + s.Data, "LC_ALL=C"} // and nothing that names another server
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

func nobody(t testing.TB) *syscall.Credential {
	u, err := user.Lookup("nobody")
	must(t, err)
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	must(t, errors.Join(uidErr, gidErr))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
