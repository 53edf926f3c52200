package postgres

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/journal/internal/sqlstore"
)

func schemaOf(t *testing.T, url string) string {
	config, err := parseURL(url)
	check(t, err)
	return config.ConnConfig.RuntimeParams["search_path"]
}

var rolePassword = rand.Text()

// asRole returns url for a new role, with the given rights on the schema's tables.
func asRole(t *testing.T, url, rights string) string {
	role := pgtest.Name()
	pgtest.Exec(t, url, fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%s'; GRANT USAGE ON SCHEMA %s TO %[1]s;
		GRANT %[4]s ON ALL TABLES IN SCHEMA %[3]s TO %[1]s; ALTER DEFAULT PRIVILEGES IN SCHEMA %[3]s GRANT %[4]s ON TABLES TO %[1]s`,
		role, rolePassword, schemaOf(t, url), rights))
	t.Cleanup(func() { pgtest.Exec(t, url, "DROP OWNED BY "+role+" CASCADE; DROP ROLE "+role) })
	return pgtest.With(t, pgtest.With(t, url, "user", role), "password", rolePassword)
}

// openAtOnce opens the journal from several replicas.
func openAtOnce(t *testing.T, url string, migrations sqlstore.Migrations) {
	var wg sync.WaitGroup
	defer wg.Wait()
	start := make(chan struct{})
	defer close(start)
	for range 8 {
		pool := newPool(t, pgtest.With(t, url, "default_transaction_isolation", "repeatable read"), nil)
		check(t, pool.Ping(t.Context()))
		wg.Go(func() {
			<-start
			if _, err := open(t.Context(), pool, searchPath{}, migrations, true); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestReplicasStartAtOnce(t *testing.T) { openAtOnce(t, pgtest.URL(t), migrations) }

func TestMigration(t *testing.T) {
	url := pgtest.URL(t)
	check(t, mustOpen(t, url).Save(t.Context(), first("a")))
	pool := newPool(t, url, nil)
	two := append(slices.Clone(migrations), "ALTER TABLE payonce_records ADD note text; UPDATE payonce_format SET version = 2;")

	_, err := open(t.Context(), pool, searchPath{}, append(slices.Clone(two), "SELECT broken"), true)
	wantError(t, err, "broken")
	_, err = open(t.Context(), pool, searchPath{}, two, false)
	wantError(t, err, "has format 1")
	_, err = open(t.Context(), newPool(t, asRole(t, url, "SELECT, INSERT, UPDATE"), nil), searchPath{}, two, true)
	wantError(t, err, "may not migrate", "as their owner")

	openAtOnce(t, url, two) // the script fails if it runs twice
	check(t, pool.QueryRow(t.Context(), "SELECT note FROM payonce_records WHERE id = 'a'").Scan(nil))
	_, err = Open(t.Context(), url)
	wantError(t, err, schemaOf(t, url), "format 2", "upgrade payonce")
}

func TestSchemaIsTheLatestFormat(t *testing.T) {
	if strings.Join(migrations, "")+sqlstore.CreateChangesIndex != Schema {
		t.Error("Schema must hold every migration and index")
	}
}

func TestRoleWithoutDDL(t *testing.T) {
	url := pgtest.URL(t)
	service := asRole(t, url, "SELECT, INSERT, UPDATE")
	_, err := Open(t.Context(), service)
	wantError(t, err, schemaOf(t, url), "tables are missing", "postgres.Schema")

	pgtest.Exec(t, url, Schema)
	j := mustOpen(t, service)
	check(t, j.Save(t.Context(), first("a")))
	check(t, j.Save(t.Context(), payonce.Row{ID: "a", Version: 2}))
}

func TestChangesIndex(t *testing.T) {
	url := pgtest.URL(t)
	pgtest.Exec(t, url, format1) // As an earlier release left it.
	pool := newPool(t, url, nil)
	// want checks that j lists changes, whether or not the index exists.
	want := func(j *Journal, indexes int) {
		t.Helper()
		listed := 0
		for _, err := range j.List(t.Context(), payonce.Filter{ChangedWithin: time.Hour}) {
			check(t, err)
			listed++
		}
		var found, format int
		check(t, pool.QueryRow(t.Context(), `SELECT count(*), (SELECT version FROM payonce_format)
			FROM pg_indexes WHERE schemaname = current_schema() AND indexname = $1`, sqlstore.ChangesIndex).Scan(&found, &format))
		if listed != 1 || found != indexes || format != 1 {
			t.Errorf("listed %d rows, with %d such indexes, in format %d", listed, found, format)
		}
	}

	service := mustOpen(t, asRole(t, url, "SELECT, INSERT, UPDATE"))
	check(t, service.Save(t.Context(), first("a")))
	want(service, 0)
	want(mustOpen(t, pgtest.With(t, url, "default_transaction_read_only", "on")), 0)
	tool, err := OpenExisting(t.Context(), url)
	check(t, err)
	defer tool.Close()
	want(tool, 0)

	// An open write keeps the index from being built. Open gives up, as every other save queues behind it.
	tx, err := pool.Begin(t.Context())
	check(t, err)
	_, err = tx.Exec(t.Context(), "LOCK payonce_records IN ROW EXCLUSIVE MODE")
	check(t, err)
	want(mustOpen(t, url), 0)
	check(t, tx.Rollback(t.Context()))

	openAtOnce(t, url, migrations)
	want(service, 1)
}

func TestOpenExisting(t *testing.T) {
	url := pgtest.URL(t)
	for range 2 { // the first try must have created nothing
		_, err := OpenExisting(t.Context(), url)
		wantError(t, err, schemaOf(t, url), "no journal")
	}
	database := pgtest.Name()
	_, err := OpenExisting(t.Context(), pgtest.With(t, url, "dbname", database))
	wantError(t, err, "/"+database, "does not exist")

	check(t, mustOpen(t, url).Save(t.Context(), first("a")))
	j, err := OpenExisting(t.Context(), url)
	check(t, err)
	defer j.Close()
	check(t, j.Save(t.Context(), payonce.Row{ID: "a", Version: 2}))
}

func TestHalfAJournalIsRefused(t *testing.T) {
	for damage, want := range map[string]string{
		"DROP TABLE payonce_records": "does not exist",
		"DROP TABLE payonce_format":  "already exists",
		"DELETE FROM payonce_format": "damaged",
	} {
		url := pgtest.URL(t)
		pgtest.Exec(t, url, Schema+damage)
		_, err := Open(t.Context(), url)
		wantError(t, err, schemaOf(t, url), want)
	}
}

func TestTwoSchemasAreTwoJournals(t *testing.T) {
	url := pgtest.URL(t)
	later := schemaOf(t, url)
	check(t, mustOpen(t, url).Save(t.Context(), first("a")))
	odd := `"A, ""b"" ` + pgtest.Name() + `"`
	both := pgtest.With(t, url, "search_path", odd+" , "+later)

	_, err := Open(t.Context(), both)
	wantError(t, err, `A, \"b\"`, "does not exist")

	pgtest.Exec(t, url, "CREATE SCHEMA "+odd)
	t.Cleanup(func() { pgtest.Exec(t, url, "DROP SCHEMA "+odd+" CASCADE") })
	_, err = OpenExisting(t.Context(), both)
	wantError(t, err, "no journal")
	if _, err := mustOpen(t, both).Load(t.Context(), payonce.ByID, "a"); !errors.Is(err, payonce.ErrNotFound) {
		t.Errorf("got %v for the other schema's record, want ErrNotFound", err)
	}

	_, err = Open(t.Context(), pgtest.With(t, url, "search_path", ""))
	wantError(t, err, "names no schema")
}

func TestRoleSchemaCannotHideTheJournal(t *testing.T) {
	url := pgtest.URL(t)
	check(t, mustOpen(t, url).Save(t.Context(), first("a")))
	service := pgtest.With(t, asRole(t, url, "SELECT"), "search_path", `"$user", `+strings.ToUpper(schemaOf(t, url)))
	j := mustOpen(t, service)

	config, err := parseURL(service)
	check(t, err)
	pgtest.Exec(t, url, "CREATE SCHEMA AUTHORIZATION "+config.ConnConfig.User)
	_, err = Open(t.Context(), service)
	wantError(t, err, "hides the journal")

	pgtest.Exec(t, service, Schema) // now it is meant
	if own := mustOpen(t, service); !strings.Contains(own.String(), config.ConnConfig.User) {
		t.Errorf("opened %v, want the role's schema", own)
	}
	_, err = j.Load(t.Context(), payonce.ByID, "a") // an open journal stays where it was
	check(t, err)
}
