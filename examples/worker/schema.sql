CREATE TABLE IF NOT EXISTS balances (
	customer text NOT NULL CHECK (customer <> ''),
	asset    text NOT NULL CHECK (asset <> ''),
	amount   numeric NOT NULL CHECK (amount >= 0),
	PRIMARY KEY (customer, asset)
);

CREATE TABLE IF NOT EXISTS payouts (
	id          bigint PRIMARY KEY,
	customer    text NOT NULL,
	provider    text NOT NULL CHECK (provider IN ('knot', 'finrock')),
	asset       text NOT NULL CHECK (asset <> ''),
	amount      numeric NOT NULL CHECK (amount > 0),
	recipient   text NOT NULL CHECK (recipient <> ''),

	state       text NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'needs_person', 'paid', 'refunded', 'disputed')),
	outcome     text,                     -- whether money moved, as of the last run; null before the first ends
	reference   text NOT NULL DEFAULT '', -- a signature or a transaction id; alone it is no proof of payment
	note        text NOT NULL DEFAULT '', -- what went wrong, and what to do next
	refunded_at timestamptz CHECK (refunded_at IS NULL OR state IN ('refunded', 'disputed')),
	updated_at  timestamptz NOT NULL DEFAULT now()
);
