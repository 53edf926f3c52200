CREATE TABLE IF NOT EXISTS payouts (
	id         bigint PRIMARY KEY,
	provider   text NOT NULL CHECK (provider IN ('knot', 'finrock')),
	asset      text NOT NULL CHECK (asset <> ''),
	amount     numeric NOT NULL CHECK (amount > 0),
	recipient  text NOT NULL CHECK (recipient <> ''),

	state      text NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'paid', 'needs_person')),
	outcome    text,                     -- whether money moved, as of the last run; null before the first ends
	reference  text NOT NULL DEFAULT '', -- a signature or a transaction id; alone it is no proof of payment
	note       text NOT NULL DEFAULT '', -- what went wrong, and what to do next
	updated_at timestamptz NOT NULL DEFAULT now()
);
