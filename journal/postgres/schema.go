package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce/journal/internal/sqlstore"
)

// Schema is the SQL that creates an empty journal in the current schema, for
// teams whose service may not run DDL. Run it once, in one transaction. Then
// grant the service's role SELECT on payonce_format, and SELECT, INSERT and
// UPDATE on payonce_records.
const Schema = format1 + sqlstore.CreateChangesIndex

const format1 = `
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

// Schema must start with these scripts joined together.
var migrations = sqlstore.Migrations{format1}

// lockMigrations takes the advisory lock that guards all DDL. The bytes of its key spell "payonce".
const lockMigrations = "SELECT pg_advisory_xact_lock(x'7061796f6e6365'::bigint);"

// migrate brings the tables in schema to the latest format. If mayMigrate is
// false, it only checks that the format is the latest.
func migrate(ctx context.Context, pool *pgxpool.Pool, schema string, migrations sqlstore.Migrations, mayMigrate bool) error {
	// At read committed, we see the changes made by whoever held the lock before us.
	return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// Without the lock, even CREATE TABLE IF NOT EXISTS fails when processes run it at once.
		if _, err := tx.Exec(ctx, lockMigrations); err != nil {
			return err
		}
		found, err := readFormat(ctx, tx, queryMode(pool), schema)
		if err != nil {
			return err
		}
		scripts, err := migrations.Pending(found, mayMigrate)
		if err != nil || len(scripts) == 0 {
			return err
		}
		_, err = tx.Exec(ctx, useSchema(schema)+strings.Join(scripts, ";"))
		switch {
		case sqlState(err) != insufficientPrivilege:
			return err
		case found == 0:
			return fmt.Errorf("the tables are missing, and this role may not create them: have the schema's owner run postgres.Schema, "+
				"and grant this role SELECT, INSERT and UPDATE on both tables: %w", err)
		default:
			return fmt.Errorf("the tables have format %d, and this role may not migrate them to %d: call Open once as their owner: %w", found, len(migrations), err)
		}
	})
}

// indexTimeout limits how long addChangesIndex keeps other workers from saving.
// It is well under the time for which a client waits for a save.
const indexTimeout = "3s"

// addChangesIndex creates the index for Filter.ChangedWithin if it is missing. The
// journal does without it if the server refuses: the role may not run DDL, the
// session is read-only, or the table is too large or too busy.
func addChangesIndex(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	// Even with IF NOT EXISTS, the statement needs the owner's rights and locks the table.
	var exists bool
	err := pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_indexes WHERE schemaname = $1 AND indexname = $2)",
		queryMode(pool), schema, sqlstore.ChangesIndex).Scan(&exists)
	if err != nil || exists {
		return err
	}
	err = pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL statement_timeout TO '"+indexTimeout+"';"+useSchema(schema)); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, lockMigrations+sqlstore.CreateChangesIndex)
		return err
	})
	if sqlState(err) != "" {
		return ctx.Err()
	}
	return err
}

// useSchema returns a statement that makes schema the current one until the transaction ends.
func useSchema(schema string) string {
	return "SET LOCAL search_path TO " + pgx.Identifier{schema}.Sanitize() + ";"
}

// readFormat returns the format of the tables in schema. It returns 0 if there
// are none, and -1 if the table payonce_format has lost its row.
func readFormat(ctx context.Context, tx pgx.Tx, mode pgx.QueryExecMode, schema string) (found int, err error) {
	var exists bool
	err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'payonce_format')", mode, schema).Scan(&exists)
	if err != nil || !exists {
		return 0, err
	}
	err = tx.QueryRow(ctx, "SELECT coalesce(max(version), -1) FROM "+pgx.Identifier{schema, "payonce_format"}.Sanitize(), mode).Scan(&found)
	return found, err
}
