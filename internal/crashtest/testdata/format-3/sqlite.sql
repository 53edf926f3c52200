CREATE TABLE payonce_records (
	id           TEXT NOT NULL PRIMARY KEY,
	version      INTEGER NOT NULL,
	outcome      TEXT NOT NULL CHECK (outcome IN ('Unknown', 'NotExecuted', 'Pending', 'Succeeded', 'Failed')),
	reference    TEXT,
	lane         TEXT,
	created_at   TEXT NOT NULL,
	updated_at   TEXT NOT NULL,
	leased_until TEXT NOT NULL,
	data         BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX payonce_records_reference ON payonce_records (reference) WHERE reference IS NOT NULL;
CREATE UNIQUE INDEX payonce_records_lane ON payonce_records (lane) WHERE lane IS NOT NULL;
CREATE INDEX payonce_records_outcome ON payonce_records (outcome, created_at, id);
CREATE INDEX payonce_records_updated ON payonce_records (updated_at);
PRAGMA application_id = 1885436209;
PRAGMA user_version = 1;
