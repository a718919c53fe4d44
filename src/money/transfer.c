/*-------------------------------------------------------------------------
 *
 * transfer.c
 *	  Transfers, in a batch or alone.
 *
 * A batch locks each account once, applies its transfers in order in memory, and
 * writes each account once.  It inserts its keys in byte order, so that two batches cannot deadlock
 * on them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "call/batch.h"
#include "call/function.h"
#include "call/result.h"
#include "money/arguments.h"
#include "money/operation.h"
#include "money/overdraw.h"
#include "txn/standby.h"

#define MAX_TRANSFERS 10000

typedef struct Transfers
{
	Operation *ops;
	int count;
	Accounts accounts;
	int *key_ranks; /* from rank_keys() */
} Transfers;

/* Looks for each key that is not settled, and returns how many are new. */
static int
count_new(Transfers *transfers)
{
	int count = 0;

	for (Operation *op = transfers->ops; op < transfers->ops + transfers->count; op++)
	{
		CHECK_FOR_INTERRUPTS();
		count += !operation_is_settled(op) && operation_is_new(op);
	}
	return count;
}

/* Applies a transfer in memory.  After a false it has an outcome, and no account has changed. */
static bool
apply_transfer(Operation *op)
{
	Account *from = op->posting.legs->from.account;
	Account *to = op->posting.legs->to.account;
	Totals from_before = from->totals;
	Totals to_before = to->totals;

	CHECK_FOR_INTERRUPTS();
	if (operation_check_accounts(op) && operation_move(op))
		return true;
	from->totals = from_before;
	to->totals = to_before;
	return false;
}

static int
compare_keys(const void *a, const void *b)
{
	return compare_bytes((*(Operation *const *) a)->posting.key,
						 (*(Operation *const *) b)->posting.key);
}

/* Returns the rank of each operation's key in byte order.  Equal keys have equal ranks. */
static int *
rank_keys(Operation *ops, int count)
{
	Operation **sorted = palloc(count * sizeof(Operation *));
	int *ranks = palloc(count * sizeof(int));
	int rank = 0;

	for (int i = 0; i < count; i++)
		sorted[i] = &ops[i];
	qsort(sorted, count, sizeof(Operation *), compare_keys);
	for (int i = 0; i < count; i++)
	{
		rank += i > 0 && compare_keys(&sorted[i - 1], &sorted[i]) != 0;
		ranks[sorted[i] - ops] = rank;
	}
	pfree(sorted);
	return ranks;
}

/* An Attempt that applies the transfers in batch order, and inserts their postings in key order. */
static bool
apply_and_insert_all(void *arg)
{
	Transfers *transfers = arg;
	const Posting **postings = palloc(transfers->count * sizeof(Posting *));
	const Posting **by_key_rank = palloc0(transfers->count * sizeof(Posting *));
	int posting_count = 0;

	for (int i = 0; i < transfers->count; i++)
	{
		Operation *op = &transfers->ops[i];
		const Posting **first = &by_key_rank[transfers->key_ranks[i]];

		if (operation_is_settled(op))
			continue;
		if (*first != NULL)
			operation_compare_with_first(op, *first);
		else if (apply_transfer(op))
		{
			op->recorded = true;
			*first = postings[posting_count++] = &op->posting;
		}
	}
	if (posting_count > 0)
		postings_insert(postings, posting_count);
	return true;
}

/*
 * Gives every operation an outcome.  new_count of them have keys that were not found.
 *
 * If another transaction commits one of those keys meanwhile, every later outcome may change.
 * Then the inserts are rolled back, and the batch starts again without that key.
 */
static void
apply_batch(Transfers *transfers, int new_count)
{
	Accounts *accounts = &transfers->accounts;
	Size size = transfers->count * sizeof(Operation);
	Operation *ops_before = palloc(size);
	Totals *totals_before = palloc(accounts->count * sizeof(Totals));

	transfers->key_ranks = rank_keys(transfers->ops, transfers->count);
	for (int i = 0; i < accounts->count; i++)
		totals_before[i] = accounts->items[i].totals;

	for (;;)
	{
		int previous_count = new_count;
		ErrorData *error;

		memcpy(ops_before, transfers->ops, size);
		error = attempt_catch(apply_and_insert_all, transfers);
		if (error == NULL)
			return;
		if (error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION)
			ReThrowError(error);

		memcpy(transfers->ops, ops_before, size);
		for (int i = 0; i < accounts->count; i++)
			accounts->items[i].totals = totals_before[i];
		new_count = count_new(transfers);

		/* The violation was of an index that is not ours. */
		if (new_count == previous_count)
			ReThrowError(error);
	}
}

static void
make_transfers(Operation *ops, int count)
{
	Transfers transfers = {ops, count};
	int new_count = count_new(&transfers);

	if (new_count == 0)
		return;

	operations_lock(ops, count, &transfers.accounts);
	if (count > 1)
		apply_batch(&transfers, new_count);
	else if (!apply_transfer(ops) || !operation_record(ops))
		return;
	accounts_write(&transfers.accounts);
}

static void
arg_transfer(Operation *op, FunctionCallInfo fcinfo, int effective_at)
{
	operation_start(op, KIND_TRANSFER, fcinfo);
	op->only_leg = arg_leg(fcinfo);
	op->posting.metadata = arg_body(fcinfo, 5, "metadata");
	op->posting.effective_at = arg_effective_at(fcinfo, effective_at);
}

IDEM_FUNCTION(transfer, 9)
{
	Operation op;
	bool must_succeed;

	arg_transfer(&op, fcinfo, 8);
	must_succeed = arg_bool(fcinfo, 6, "must_succeed");
	op.posting.overdraw = parse_overdraw_argument(fcinfo, 7);

	make_transfers(&op, 1);
	return operation_answer(&op, must_succeed, fcinfo);
}

static void
name_element(void *arg)
{
	errcontext("transfer %d of the batch", *(int *) arg + 1);
}

static Operation *
arg_transfers(FunctionCallInfo fcinfo, int *count)
{
	Batch batch = {{{1, "keys"}, {2, "from_accounts"}, {3, "to_accounts"}, {4, "amounts"}, {5, "metadata", true}, {6, "effective_at", true}}};
	Operation *ops;
	bool overdraw;
	int i;
	ErrorContextCallback context = {error_context_stack, name_element, &i};

	(void) arg_name(fcinfo, 0, "book");
	overdraw = parse_overdraw_argument(fcinfo, 7);
	batch_start(&batch, fcinfo, MAX_TRANSFERS);
	ops = palloc(batch.count * sizeof(Operation));

	error_context_stack = &context;
	for (i = 0; i < batch.count; i++)
	{
		arg_transfer(&ops[i], batch_item(&batch, i), 6);
		ops[i].posting.overdraw = overdraw;
	}
	error_context_stack = context.previous;

	*count = batch.count;
	return ops;
}

IDEM_FUNCTION(transfer_all, 8)
{
	int count;
	Operation *ops = arg_transfers(fcinfo, &count);
	bool any_replay = false;

	result_start_set(fcinfo);
	make_transfers(ops, count);
	for (const Operation *op = ops; op < ops + count; op++)
	{
		any_replay |= op->replayed;
		result_add_row(fcinfo,
					   POINTER_VALUE(op->posting.key),
					   STRING_VALUE(operation_count(op)),
					   op->refusal != NULL ? STRING_VALUE(op->refusal->detail) : NULL_VALUE);
	}
	if (any_replay)
		confirm_earlier_work();
	return (Datum) 0;
}
