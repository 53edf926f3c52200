package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// Schema is the SQL that creates an empty journal in the current schema, for
// teams whose service may not run DDL. Run it once, in one transaction. Then
// grant the service's role SELECT on payonce_format, and SELECT, INSERT and
// UPDATE on payonce_records.
const Schema = `
CREATE TABLE payonce_records (
	id           text COLLATE "C" PRIMARY KEY,
	version      bigint NOT NULL,
	outcome      text NOT NULL CHECK (outcome IN ('Unknown', 'NotExecuted', 'Pending', 'Succeeded', 'Failed')),
	reference    text COLLATE "C",
	lane         text COLLATE "C",
	created_at   timestamptz NOT NULL,
	updated_at   timestamptz NOT NULL,
	leased_until timestamptz NOT NULL,
	data         bytea NOT NULL
);
CREATE UNIQUE INDEX payonce_records_reference ON payonce_records (reference) WHERE reference IS NOT NULL;
CREATE UNIQUE INDEX payonce_records_lane ON payonce_records (lane) WHERE lane IS NOT NULL;
CREATE INDEX payonce_records_outcome ON payonce_records (outcome, created_at, id);
CREATE TABLE payonce_format (version integer PRIMARY KEY);
INSERT INTO payonce_format VALUES (1);
`

// format's scripts, joined, are Schema.
var format = sqlstore.Format{Schema}

// setUpLock is the advisory lock for changing tables. It spells "payonce".
const setUpLock = 0x7061796f6e6365

// pathEntry matches one name of a search_path, quoted or bare.
var pathEntry = regexp.MustCompile(`"((?:[^"]|"")*)"|[^,\s]+`)

// findSchema returns the first schema of the search_path. PostgreSQL passes over
// one that is missing or forbidden, which would lead to another schema's journal.
func findSchema(ctx context.Context, pool *pgxpool.Pool) (string, error) {
	var path, role, current string
	var inOtherSchema bool
	err := pool.QueryRow(ctx, `
		SELECT current_setting('search_path'), current_user, coalesce(current_schema(), ''),
			EXISTS (SELECT FROM pg_tables WHERE tablename = 'payonce_format' AND schemaname = ANY (current_schemas(false))
				HAVING NOT bool_or(schemaname = current_schema()))`,
	).Scan(&path, &role, &current, &inOtherSchema)
	if err != nil {
		return "", err
	}
	for _, entry := range pathEntry.FindAllStringSubmatch(path, -1) {
		schema := strings.ToLower(entry[0])
		if strings.HasPrefix(entry[0], `"`) {
			schema = strings.ReplaceAll(entry[1], `""`, `"`)
		}
		switch {
		case schema == "":
		case schema == current:
			return current, nil
		case schema != "$user":
			return "", fmt.Errorf("schema %q, first in the search_path, does not exist, or role %q may not use it", schema, role)
		case current != role: // the default path starts with "$user", and few roles have a schema
		case inOtherSchema: // creating the role's schema must not make the service forget
			return "", fmt.Errorf("role %q has a schema of its own, which hides the journal in a later one: name one schema in search_path", role)
		default:
			return current, nil
		}
	}
	return "", errors.New("the search_path names no schema that exists")
}

// setUp brings the tables in schema to the latest format.
func setUp(ctx context.Context, pool *pgxpool.Pool, schema string, format sqlstore.Format, mayChange bool) error {
	// Read committed, to see what the last holder of the lock has done.
	return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// Even CREATE TABLE IF NOT EXISTS fails when replicas race.
		if _, err := tx.Exec(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", setUpLock)); err != nil {
			return err
		}
		found, err := readFormat(ctx, tx, schema)
		if err != nil {
			return err
		}
		scripts, err := format.Upgrade(found, mayChange)
		if err != nil || len(scripts) == 0 {
			return err
		}
		_, err = tx.Exec(ctx, "SET LOCAL search_path TO "+pgx.Identifier{schema}.Sanitize()+";"+strings.Join(scripts, ";"))
		switch {
		case code(err) != insufficientPrivilege:
			return err
		case found == 0:
			return fmt.Errorf("the tables are missing, and this role may not create them: have the schema's owner run postgres.Schema, "+
				"and grant this role SELECT, INSERT and UPDATE on both tables: %w", err)
		default:
			return fmt.Errorf("the tables have format %d, and this role may not migrate them to %d: call Open once as their owner: %w", found, len(format), err)
		}
	})
}

func readFormat(ctx context.Context, tx pgx.Tx, schema string) (found int, err error) {
	var exists bool
	err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'payonce_format')", schema).Scan(&exists)
	if err != nil || !exists {
		return 0, err
	}
	err = tx.QueryRow(ctx, "SELECT coalesce(max(version), -1) FROM "+pgx.Identifier{schema, "payonce_format"}.Sanitize()).Scan(&found)
	return found, err
}
