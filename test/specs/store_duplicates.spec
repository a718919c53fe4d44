# A duplicate only reads: it waits for nobody who is changing the stored row, and locks nothing.

setup
{
	SELECT idem.enqueue('q', 'old', '1'), idem.rate_limit('r', 'old', 1, '1 hour'),
	       idem.open_account('b', 'from', 'EUR', NULL), idem.open_account('b', 'to', 'EUR');
}
teardown { SET idem.testing = on; DO 'BEGIN PERFORM idem.reset(); END'; }

session other
setup { BEGIN; }
step change_rows
{
	SELECT idem.ack('q', key, attempt), (idem.rate_limit('r', 'old', 2, '1 hour')).allowed,
	       (idem.transfer('b', 'k', 'from', 'to', 1)).outcome
	FROM idem.dequeue('q', in_transaction => true);
}
step commit { COMMIT; }

session duplicate
setup { BEGIN; }
step duplicates
{
	SELECT (idem.enqueue('q', 'old', '1')).outcome, (idem.rate_limit('r', 'old', 1, '1 hour')).allowed,
	       idem.open_account('b', 'to', 'EUR');
}
step end { COMMIT; }

permutation change_rows duplicates commit end
permutation duplicates change_rows commit end
