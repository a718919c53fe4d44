# Money, against pgledger if it is installed, and against a ledger in PL/pgSQL.
use strict;
use warnings;

my $setup = <<'SQL';
CREATE TABLE accounts (
    account text COLLATE "C" PRIMARY KEY, currency text, min_balance bigint,
    balance bigint NOT NULL DEFAULT 0, held bigint NOT NULL DEFAULT 0) WITH (fillfactor = 80);
CREATE TABLE transfers (
    key text COLLATE "C" PRIMARY KEY, id bigint GENERATED ALWAYS AS IDENTITY,
    from_account text COLLATE "C", to_account text COLLATE "C",
    amount bigint, from_balance bigint, to_balance bigint, posted_at timestamptz, metadata jsonb);
CREATE INDEX ON transfers (from_account, id);
CREATE INDEX ON transfers (to_account, id);
CREATE TABLE holds (
    key text COLLATE "C" PRIMARY KEY, from_account text COLLATE "C", to_account text COLLATE "C",
    amount bigint, expires_at timestamptz, open boolean);
CREATE INDEX ON holds (expires_at) WHERE open;    -- for a sweeper, which is not timed
CREATE TABLE refunds (key text COLLATE "C" PRIMARY KEY, refunded bigint);

CREATE FUNCTION lock_accounts(names text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM accounts WHERE account = ANY (names) ORDER BY account FOR NO KEY UPDATE;
END $$;

-- It looks for the key only once, under the locks, which is fastest for a new key.
CREATE FUNCTION transfer(p_key text, p_from text, p_to text, p_amount bigint, p_metadata jsonb = NULL,
                         freed bigint = 0) RETURNS transfers LANGUAGE plpgsql AS $$
DECLARE
    payer accounts;
    payee accounts;
    t transfers;
BEGIN
    PERFORM FROM accounts WHERE account IN (p_from, p_to) ORDER BY account FOR NO KEY UPDATE;
    SELECT * INTO t FROM transfers WHERE key = p_key;
    IF FOUND THEN
        IF (t.from_account, t.to_account, t.amount, t.metadata) IS DISTINCT FROM (p_from, p_to, p_amount, p_metadata) THEN
            RAISE 'key mismatch';
        END IF;
        RETURN t;
    END IF;

    UPDATE accounts SET balance = balance - p_amount, held = held - freed WHERE account = p_from
    RETURNING * INTO STRICT payer;
    UPDATE accounts SET balance = balance + p_amount WHERE account = p_to RETURNING * INTO STRICT payee;
    IF payer.currency <> payee.currency OR payer.balance - payer.held < payer.min_balance THEN
        RAISE 'refused';
    END IF;
    INSERT INTO transfers
    VALUES (p_key, DEFAULT, p_from, p_to, p_amount, payer.balance, payee.balance, clock_timestamp(), p_metadata)
    RETURNING * INTO t;
    RETURN t;
END $$;

CREATE FUNCTION post(p_key text, legs jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_accounts(ARRAY(SELECT unnest(ARRAY[l->>'from', l->>'to']) FROM jsonb_array_elements(legs) AS l));
    PERFORM transfer(p_key || n, l->>'from', l->>'to', (l->'amount')::bigint)
    FROM jsonb_array_elements(legs) WITH ORDINALITY AS e (l, n);
END $$;

CREATE FUNCTION hold(p_key text, p_from text, p_to text, p_amount bigint, ttl interval) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO holds VALUES (p_key, p_from, p_to, p_amount, clock_timestamp() + ttl, true) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        UPDATE accounts SET held = held + p_amount
        WHERE account = p_from AND (balance - held - p_amount < min_balance) IS NOT TRUE
          AND currency = (SELECT currency FROM accounts WHERE account = p_to);
        IF NOT FOUND THEN
            RAISE 'refused';
        END IF;
    END IF;
END $$;

-- A capture, or with no key a release.
CREATE FUNCTION end_hold(p_key text, hold_key text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    h holds;
BEGIN
    UPDATE holds SET open = false WHERE key = hold_key AND open AND expires_at > clock_timestamp()
    RETURNING * INTO STRICT h;
    IF p_key IS NULL THEN
        UPDATE accounts SET held = held - h.amount WHERE account = h.from_account;
    ELSE
        PERFORM transfer(p_key, h.from_account, h.to_account, h.amount, freed => h.amount);
    END IF;
END $$;

CREATE FUNCTION refund(p_key text, transfer_key text, p_amount bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    t transfers;
    total bigint;
BEGIN
    SELECT * INTO STRICT t FROM transfers WHERE key = transfer_key;
    IF (transfer(p_key, t.to_account, t.from_account, p_amount)).posted_at >= statement_timestamp() THEN
        INSERT INTO refunds VALUES (transfer_key, p_amount)
        ON CONFLICT (key) DO UPDATE SET refunded = refunds.refunded + p_amount RETURNING refunded INTO total;
        IF total > t.amount THEN
            RAISE 'refused';
        END IF;
    END IF;
END $$;

SELECT idem.open_account(book, 'user:' || n, 'EUR', NULL)
FROM unnest('{bench, holds, small}'::text[]) AS book, generate_series(1, 51) AS n;
INSERT INTO accounts (account, currency) SELECT 'user:' || n, 'EUR' FROM generate_series(1, 51) AS n;
DO $$
BEGIN
    IF to_regproc('pgledger_create_account') IS NOT NULL THEN
        PERFORM pgledger_create_account('user:' || n, 'EUR') FROM generate_series(1, 50) AS n;
        UPDATE pgledger_accounts SET id = name;
    END IF;
END $$;
SQL

# One unit goes round the 50 accounts.  pgledger's tables stay empty, which favors it.
my $fill = <<'SQL';
INSERT INTO idem.posting_store
SELECT 'bench', bench_key(n + 1), 1, 1, 't', 'user:' || n % 50 + 1, 'user:' || (n + 1) % 50 + 1,
       n / 1250 + 1, n / 1250 + 1, 1, -(n % 50 = 0)::int, (n % 50 <> 49)::int,
       now() - interval '1 day' + n * interval '1 us'
FROM generate_series(0, :rows / 50 * 50 - 1) AS n;
UPDATE idem.account_store SET entries = :rows / 50 * 2 WHERE book = 'bench' AND account <> 'user:51';
INSERT INTO transfers (key, from_account, to_account, amount, from_balance, to_balance, posted_at)
SELECT key, from_account, to_account, amount, from_balance, to_balance, posted_at FROM idem.posting_store
SQL

sub repeated
{
	my ($count, $statements) = @_;
	return "DO \$\$ BEGIN FOR n IN 1 .. $count LOOP $statements; IF n % 20 = 0 THEN COMMIT; END IF; END LOOP; END \$\$";
}

my $ring = q{'user:' || n % 50 + 1, 'user:' || (n + 1) % 50 + 1, 100};
my $history = repeated(10_000, "PERFORM idem.transfer('bench', 'old ' || n, $ring), transfer('old ' || n, $ring)");
my $leg = q{'user:' || :any, 'user:' || :other, 100};
my $legs = <<'SQL' =~ s/\s+/ /gr;
jsonb_build_array(jsonb_build_object('from', 'user:' || :any, 'to', 'user:' || :other, 'amount', 100),
                  jsonb_build_object('from', 'user:' || :other, 'to', 'user:51', 'amount', 3))
SQL

# A row on 50 accounts, with a commit in the server before their row versions pile up.
sub row
{
	my ($name, $idem, $sql, %more) = @_;
	return {
		name => $name, idem => $idem, spread => 50, batch => 50,
		against => [ { name => $sql =~ /\b(FROM|INTO) (accounts|transfers)/ ? 'SQL' : 'PL/pgSQL', sql => $sql } ], %more };
}

sub transfer_among
{
	my ($accounts) = @_;
	my $row = row(
		"transfer, $accounts accounts",
		"SELECT * FROM idem.transfer('bench', :key, $leg)",
		"SELECT * FROM transfer(:key, $leg)", spread => $accounts);

	unshift @{ $row->{against} }, {
		name => 'pgledger', wire => 3, server => 3,
		requires => "to_regproc('pgledger_create_account') IS NOT NULL",
		sql => "SELECT * FROM pgledger_create_transfer($leg)" };
	return $row;
}

# Book "wide" has 10,000 users, and a bank that is busy and another that is not.
my $wide = <<'SQL';
SELECT idem.open_account('wide', 'user:' || n, 'EUR', NULL) FROM generate_series(1, 10000) AS n;
SELECT idem.open_account('wide', 'bank', 'EUR', NULL, busy => true), idem.open_account('wide', 'plain bank', 'EUR', NULL),
       idem.open_account('wide', 'fees', 'EUR', busy => true);
SQL

sub on_busy_account
{
	my ($name, $accounts) = @_;
	return {
		name => $name, only => 'wire', setup => $wide,
		idem => "SELECT * FROM idem.transfer('wide', :key, $accounts, 100)",
		against => [
			{ name => 'spread', slow => 0.8, sql => "SELECT * FROM idem.transfer('wide', :key, $leg)" },
			{ name => 'not busy',
			  sql => "SELECT * FROM idem.transfer('wide', :key, " . ($accounts =~ s/bank|fees/plain bank/r) . ', 100)' } ] };
}

# One operation is a thousand transfers in one statement.  KEY and the accounts are expressions of a number k.
sub batch_of
{
	my ($name, $key, $from, %target) = @_;
	my $to = q{'user:' || (k * 7919 + 1 + k % 4999) % 10000 + 1};
	my $numbers = 'generate_series(:n * 1000, :n * 1000 + 999) AS k';
	return {
		name => $name, only => 'server', batch => 1, setup => $wide,
		idem => "SELECT count(*) FROM (SELECT array_agg($key) AS keys, array_agg($from) AS payers, array_agg($to) AS payees, "
		  . "array_agg(100::bigint) AS amounts FROM $numbers) AS b, idem.transfer_all('wide', keys, payers, payees, amounts)",
		against => [
			{ name => 'transfer', sql => "SELECT count(*) FROM $numbers, idem.transfer('wide', $key, $from, $to, 100)", %target } ] };
}
my $hold_and_capture = <<'SQL';
SELECT * FROM idem.hold('wide', :key, 'user:' || :any, %s, 100, '1 hour');
SELECT * FROM idem.capture('wide', :key || 'c', :key);
SQL
my $any_user = q{'user:' || k * 7919 % 10000 + 1};

return {
	setup => $setup,
	fill => $fill,
	rows => [
		transfer_among(50),
		transfer_among(10),
		on_busy_account('debit a busy account', q{'bank', 'user:' || :any}),
		on_busy_account('credit a busy account', q{'user:' || :any, 'fees'}),
		{
			name => 'hold + capture, busy payee', only => 'wire', setup => $wide,
			idem => sprintf($hold_and_capture, q{'fees'}),
			against => [ { name => 'spread', slow => 0.8, sql => sprintf($hold_and_capture, q{'user:' || :other}) } ] },
		batch_of('transfer_all', 'bench_key(k)', $any_user, server => 3),
		batch_of('transfer_all, ordered keys', 'k::text', $any_user),
		batch_of('transfer_all, one payer', 'k::text', q{'plain bank'::text}),
		row('transfer, 10,000 old holds', "SELECT * FROM idem.transfer('holds', :key, $leg)", '',
			spread => 2,
			setup => repeated(10_000, <<~'SQL'),
				PERFORM idem.hold('holds', 'old ' || n, 'user:1', 'user:2', 1,
				                  CASE n % 3 WHEN 1 THEN '1 ms' ELSE interval '1 day' END);
				PERFORM idem.release_hold('holds', 'old ' || n) WHERE n % 3 = 0
				SQL
			against => [ { name => 'no holds', server => 0.9, sql => "SELECT * FROM idem.transfer('small', :key, $leg)" } ]),
		row('transfer with metadata',
			"SELECT * FROM idem.transfer('bench', :key, $leg, to_jsonb(:body))",
			"SELECT * FROM transfer(:key, $leg, to_jsonb(:body))"),
		row('transfer, replay',
			"SELECT * FROM idem.transfer('bench', 'old ' || :any, " . ($ring =~ s/\bn\b/:any/gr) . ')',
			"SELECT * FROM transfer('old ' || :any, " . ($ring =~ s/\bn\b/:any/gr) . ')',
			setup => $history),
		row('post, two legs', "SELECT * FROM idem.post('bench', :key, $legs)", "SELECT post(:key, $legs)"),
		row('hold + capture', <<~"IDEM", <<~"SQL"),
			SELECT * FROM idem.hold('bench', :key, $leg, '1 hour');
			SELECT * FROM idem.capture('bench', :key || 'c', :key);
			IDEM
			SELECT hold(:key, $leg, '1 hour');
			SELECT end_hold(:key || 'c', :key);
			SQL
		row('hold + release_hold', <<~"IDEM", <<~"SQL"),
			SELECT * FROM idem.hold('bench', :key, $leg, '1 hour');
			SELECT idem.release_hold('bench', :key);
			IDEM
			SELECT hold(:key, $leg, '1 hour');
			SELECT end_hold(NULL, :key);
			SQL
		row('transfer + refund', <<~"IDEM", <<~"SQL"),
			SELECT * FROM idem.transfer('bench', :key, $leg);
			SELECT * FROM idem.refund('bench', :key || 'r', :key, 40);
			IDEM
			SELECT * FROM transfer(:key, $leg);
			SELECT refund(:key || 'r', :key, 40);
			SQL
		row('lock_accounts',
			"BEGIN;\nSELECT idem.lock_accounts('bench', ARRAY['user:' || :any, 'user:' || :other]);\nCOMMIT;",
			"BEGIN;\nSELECT lock_accounts(ARRAY['user:' || :any, 'user:' || :other]);\nCOMMIT;"),
		row('open_account',
			"SELECT idem.open_account('new', :key, 'EUR')",
			"INSERT INTO accounts VALUES (:key, 'EUR', 0) ON CONFLICT DO NOTHING"),
		# Unprepared, this misses its target, for the reason in src/money/views.sql.  A view with no
		# subquery reaches 0.7 to 0.85, and one with a single subquery about 0.5.
		row('balances', "SELECT available FROM idem.balances WHERE book = 'bench' AND account = 'user:' || :any", '',
			setup => 'CREATE INDEX IF NOT EXISTS open_holds ON holds (from_account, expires_at) WHERE open',
			against => [
				{ name => 'SQL, holds never expire', sql => "SELECT balance - held FROM accounts WHERE account = 'user:' || :any",
				  'unprepared, 1 client' => 0.7 },
				{ name => 'SQL', sql => <<~'SQL' } ]),
				SELECT balance - (SELECT coalesce(sum(amount), 0) FROM holds
				                  WHERE from_account = account AND open AND expires_at > now())
				FROM accounts WHERE account = 'user:' || :any
				SQL
		row('entries, latest 50', <<~'IDEM', <<~'SQL', setup => "$history;\nANALYZE"),
			SELECT key, amount, balance FROM idem.entries WHERE book = 'bench' AND account = 'user:' || :any
			ORDER BY page DESC, posted_at DESC LIMIT 50
			IDEM
			SELECT key, amount, balance
			FROM (SELECT id, key, from_account AS account, -amount AS amount, from_balance AS balance FROM transfers
			      UNION ALL SELECT id, key, to_account, amount, to_balance FROM transfers) AS e
			WHERE account = 'user:' || :any ORDER BY id DESC LIMIT 50
			SQL
		row('verify', "SELECT count(*) FROM idem.verify('bench')", <<~'SQL', setup => "$history;\nANALYZE", bulk => 1) ]
			SELECT count(*) FILTER (WHERE balance <> running)
			FROM (SELECT balance, sum(amount) OVER (PARTITION BY account ORDER BY id) AS running
			      FROM (SELECT id, from_account AS account, -amount AS amount, from_balance AS balance FROM transfers
			            UNION ALL SELECT id, to_account, amount, to_balance FROM transfers) AS e) AS r
			SQL
};
