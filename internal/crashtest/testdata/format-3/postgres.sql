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
CREATE INDEX IF NOT EXISTS payonce_records_updated ON payonce_records (updated_at);
