/*-------------------------------------------------------------------------
 *
 * cleanup.c
 *	  The background worker that deletes expired rows.
 *
 * It sleeps until store/expiry.c says that a table is due, and is connected to no
 * database meanwhile, so it is in nobody's way.  Then it connects, runs the
 * batches that idem.purge() would, each in a transaction of its own, and exits.
 * A process can connect only once, so it leaves the next sleep to a successor.
 * An error ends it too, and the successor tries again later.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "access/htup_details.h"
#include "catalog/pg_database.h"
#include "commands/extension.h"
#include "common/relpath.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "call/function.h"
#include "store/expiry.h"
#include "store/store.h"
#include "txn/wait.h"
#include "util/clock.h"
#include "util/compat.h"

/*
 * Whoever wants a row that is being deleted waits for the batch, and a row can be
 * megabytes of TOAST.  So batches start small, and grow while they stay quick.
 */
#define FIRST_BATCH_ROWS 8
#define MAX_BATCH_ROWS 4096
#define SLOW_BATCH_USECS 10000

/* The pause after a pass grows with the rows that it read and kept, so that reading those takes about 1% of the time. */
#define REST_USECS_PER_KEPT_ROW 20
#define REST_USECS_PER_BATCH 20000

#define INTERVALS_AFTER_FAILURE 6

/* The arguments of idem._sweep(), of which heaps_query gives the first four. */
enum
{
	SWEEP_HEAP,
	SWEEP_NODE,
	SWEEP_PORT,
	SWEEP_BEFORE_CLEANUP,
	SWEEP_PAGE,
	SWEEP_CUTOFF,
	SWEEP_MAX_ROWS,
};

/* Its result. */
enum
{
	SWEPT_DELETED,
	SWEPT_KEPT,
	SWEPT_EARLIEST,
	SWEPT_NEXT_PAGE,
};

typedef struct Pass
{
	int64 batch_rows;
	TimestampTz earliest;
	int64 rest;
} Pass;

/* Our queries run as the owner of this view, and their lock on it keeps DROP EXTENSION out. */
static StoreTable tables_view = {.name = "_tables"};

static StoreQuery tables_query = {
	.table = &tables_view,
	.sql = "SELECT tbl::oid FROM idem._tables WHERE expires AND NOT subscribed",
};

static StoreQuery heaps_query = {
	.table = &tables_view,
	.sql = "SELECT h.*, before_cleanup FROM idem._tables, idem._heaps(tbl) h WHERE tbl = $1",
	.argtypes = {REGCLASSOID},
};

static StoreQuery sweep_query = {
	.table = &tables_view,
	.sql = "SELECT * FROM idem._sweep($1, $2, $3, $4, $5, $6, $7)",
	.argtypes = {TEXTOID, TEXTOID, INT4OID, NAMEOID, INT8OID, TIMESTAMPTZOID, INT8OID},
};

/* How far we got, for at_exit(). */
static Oid unlisted_database = InvalidOid;
static Oid unfinished_table = InvalidOid;

PGDLLEXPORT void IDEM_SYMBOL(cleanup_main)(Datum arg);

/* If an error ended the visit, the next worker must not run into the same one at once, so the table gets a rest. */
static void
at_exit(int code, Datum arg)
{
	if (OidIsValid(unlisted_database))
		expiry_keep_only(unlisted_database, NIL);
	if (OidIsValid(unfinished_table))
		expiry_end_pass(unfinished_table, DT_NOBEGIN, INTERVALS_AFTER_FAILURE * expiry_interval());
	expiry_hand_over();
}

/* Connecting to a database that was dropped would put a FATAL in the log. */
static bool
database_exists(const TableId *id)
{
	return access(GetDatabasePath(id->database, id->tablespace), F_OK) == 0;
}

/* Returns a database in which a pass is due, or InvalidOid if none ever will be. */
static Oid
wait_for_work(void)
{
	for (;;)
	{
		TableId id;
		TimestampTz due;

		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		due = expiry_next_due(&id);
		if (due == DT_NOEND)
			return InvalidOid;
		if (wait_sleep(due, PG_INT32_MAX))
			continue;
		if (database_exists(&id))
			return id.database;
		expiry_keep_only(id.database, NIL);
	}
}

/* The database's own settings are meant for its users, so we override those that would get in our way. */
static void
connect_to(Oid database)
{
	static const char *const settings[][2] = {
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"synchronous_commit", "off"},
		{"lock_timeout", "100ms"},
	};
	HeapTuple tuple;

	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	StartTransactionCommand();
	for (int i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);

	/* DROP DATABASE ... WITH (FORCE) fails if the owner has no right to end one of its processes. */
	tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
	MyProc->roleId = ((Form_pg_database) GETSTRUCT(tuple))->datdba;
	ReleaseSysCache(tuple);
	CommitTransactionCommand();
}

/* DROP DATABASE and CREATE DATABASE ... TEMPLATE lock it, and then wait five seconds for us to go. */
static bool
database_is_wanted(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, false);
	return false;
}

/* Runs a query in a transaction of its own, or exits if it is time to leave. */
static List *
transact(StoreQuery *query, const NullableDatum *args)
{
	MemoryContext context = CurrentMemoryContext;
	List *rows;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	if (database_is_wanted() || !OidIsValid(get_extension_oid("idem", true)))
		proc_exit(0);

	pgstat_report_activity(STATE_RUNNING, query->sql);
	PushActiveSnapshot(GetTransactionSnapshot());
	MemoryContextSwitchTo(context);
	rows = store_query(query, args);
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);

	pgstat_report_stat(false);
	return rows;
}

/* Returns the next page, or NULL at the end of the heap. */
static NullableDatum
run_batch(Pass *pass, NullableDatum *args)
{
	TimestampTz start = clock_now();
	const Row *swept;

	args[SWEEP_CUTOFF] = TIME_VALUE(start - expiry_interval());
	args[SWEEP_MAX_ROWS] = BIGINT_VALUE(pass->batch_rows);
	swept = linitial(transact(&sweep_query, args));

	if (!row_is_null(swept, SWEPT_EARLIEST))
		pass->earliest = Min(pass->earliest, row_bigint(swept, SWEPT_EARLIEST));
	pass->rest += row_bigint(swept, SWEPT_KEPT) * REST_USECS_PER_KEPT_ROW;

	if (row_bigint(swept, SWEPT_DELETED) == 0)
	{
		pass->rest += REST_USECS_PER_BATCH;
		(void) wait_sleep(clock_now() + 1000, 1);
	}
	else if (clock_now() - start > SLOW_BATCH_USECS)
		pass->batch_rows = Max(pass->batch_rows / 2, FIRST_BATCH_ROWS);
	else if (row_bigint(swept, SWEPT_DELETED) == pass->batch_rows)
		pass->batch_rows = Min(pass->batch_rows * 2, MAX_BATCH_ROWS);
	return swept->columns[SWEPT_NEXT_PAGE];
}

static void
sweep_heap(Pass *pass, Row *heap)
{
	MemoryContext batch = AllocSetContextCreate(CurrentMemoryContext, "idem batch", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(batch);

	for (int64 page = 0; page >= 0; MemoryContextReset(batch))
	{
		NullableDatum next;

		heap->columns[SWEEP_PAGE] = BIGINT_VALUE(page);
		next = run_batch(pass, heap->columns);
		page = next.isnull ? -1 : DatumGetInt64(next.value);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(batch);
}

static void
sweep_if_due(Oid table)
{
	Pass pass = {.batch_rows = FIRST_BATCH_ROWS, .earliest = DT_NOEND};
	ListCell *lc;

	if (!expiry_begin_pass(table))
		return;

	unfinished_table = table;
	foreach(lc, transact(&heaps_query, &VALUE(ObjectIdGetDatum(table))))
		sweep_heap(&pass, lfirst(lc));
	expiry_end_pass(table, pass.earliest, pass.rest);
	unfinished_table = InvalidOid;
}

static void
visit(Oid database)
{
	List *tables = NIL;
	ListCell *lc;

	unlisted_database = database;
	connect_to(database);
	MemoryContextSwitchTo(TopMemoryContext);
	foreach(lc, transact(&tables_query, NULL))
		tables = lappend_oid(tables, DatumGetObjectId(((Row *) lfirst(lc))->columns[0].value));
	expiry_keep_only(database, tables);
	unlisted_database = InvalidOid;

	foreach(lc, tables)
		sweep_if_due(lfirst_oid(lc));
}

void
IDEM_SYMBOL(cleanup_main)(Datum arg)
{
	Oid database;

	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();

	if (!expiry_become_worker())
		return;
	before_shmem_exit(at_exit, (Datum) 0);

	database = wait_for_work();
	if (OidIsValid(database))
		visit(database);
}

IDEM_FUNCTION(no_worker_since, 0)
{
	TimestampTz since = expiry_no_slot_since();

	fcinfo->isnull = (since == 0);
	PG_RETURN_TIMESTAMPTZ(since);
}
