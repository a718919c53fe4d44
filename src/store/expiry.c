/*-------------------------------------------------------------------------
 *
 * expiry.c
 *	  The clean-up schedule: which table of which database has expired rows, and when.
 *
 * For each table, shared memory holds a time before which none of its rows
 * expires, so a table with nothing to delete is never read.  A pass of the worker
 * forgets that time, reads the table, and reports what it left behind.  Writers
 * report after their commit: either the pass sees their rows, or their report
 * comes after it has forgotten.
 *
 * The schedule starts empty, and a table that is new to it gets a pass in any
 * case.  So after a restart or a promotion, the first write to a database puts
 * all its tables back.  No answer depends on any of this.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

#include "store/expiry.h"
#include "util/clock.h"
#include "util/compat.h"
#include "util/settings.h"
#include "util/shared.h"
#include "util/version.h"

#define MAX_SCHEDULED 8192
#define MAX_WRITTEN 32

typedef struct Entry
{
	TableId id;
	TimestampTz earliest;	/* -infinity if unknown, infinity if nothing expires */
	TimestampTz rest_until; /* no pass before this */
} Entry;

typedef struct Schedule
{
	LWLock lock;			   /* guards all this */
	Latch *worker;			   /* NULL if none is running */
	TimestampTz next_launch;   /* until then one may be starting, or no slot is likely to be free */
	TimestampTz no_slot_since; /* when a launch first failed, or 0 if a worker has started since */
	int nentries;
	Entry entries[MAX_SCHEDULED];
} Schedule;

/* One of the store's tables that this backend has written to. */
typedef struct Written
{
	const char *name; /* compared by address */
	Oid table;
	TimestampTz earliest; /* in this transaction */
	int position;		  /* where its entry was last time */
} Written;

static Schedule *schedule = NULL;
static Written written[MAX_WRITTEN];
static int nwritten = 0;

int64
expiry_interval(void)
{
	return (int64) idem_cleanup_interval * 1000;
}

static void
init_schedule(void *area, Size size)
{
	LWLockInitialize(&((Schedule *) area)->lock, LWLockNewTrancheId("idem"));
}

static void
attach(void)
{
	if (schedule == NULL)
		schedule = shared_attach("clean-up", sizeof(Entry), sizeof(Schedule), init_schedule);
}

/* A row is left for one interval after it expires, in case its key is about to be used again. */
static TimestampTz
due_at(const Entry *entry)
{
	if (entry->earliest >= END_TIMESTAMP || idem_cleanup_interval == 0)
		return DT_NOEND;
	return Max(entry->earliest + expiry_interval(), entry->rest_until);
}

static bool
is_entry_of(int position, Oid table)
{
	const TableId *id = &schedule->entries[position].id;

	return position < schedule->nentries && id->database == MyDatabaseId && id->table == table;
}

/* Finds or adds a table of this database.  In a full schedule it replaces the one that is due last. */
static Entry *
entry_of(Oid table, TimestampTz rest_until)
{
	Entry *entry = &schedule->entries[0];

	for (int i = 0; i < schedule->nentries; i++)
	{
		if (is_entry_of(i, table))
			return &schedule->entries[i];
		if (due_at(&schedule->entries[i]) > due_at(entry))
			entry = &schedule->entries[i];
	}
	if (schedule->nentries < MAX_SCHEDULED)
		entry = &schedule->entries[schedule->nentries++];
	*entry = (Entry){{MyDatabaseId, MyDatabaseTableSpace, table}, DT_NOBEGIN, rest_until};
	return entry;
}

static bool
should_launch(void)
{
	return schedule->worker == NULL && idem_cleanup_interval > 0 && clock_now() >= schedule->next_launch;
}

/* Does not wait for the worker to start.  False if no slot is free. */
static bool
launch(void)
{
	BackgroundWorker worker = {
		.bgw_name = "idem clean-up",
		.bgw_type = "idem clean-up",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "idem",
		.bgw_function_name = CppAsString2(IDEM_SYMBOL(cleanup_main)),
	};

	schedule->next_launch = clock_now() + expiry_interval();
	return RegisterDynamicBackgroundWorker(&worker, NULL);
}

static Written *
written_to(const char *name)
{
	for (int i = 0; i < nwritten; i++)
		if (written[i].name == name)
			return &written[i];

	if (nwritten == MAX_WRITTEN)
		elog(ERROR, "too many tables");
	attach();
	written[nwritten] = (Written){.name = name, .earliest = DT_NOEND};
	return &written[nwritten++];
}

void
expiry_note(const char *name, Oid table, TimestampTz keep_until)
{
	Written *entry = written_to(name);

	entry->table = table;
	entry->earliest = Min(entry->earliest, keep_until);
}

/* Usually the schedule already has an earlier time for the table, and a shared lock is enough to see that. */
static bool
is_news(const Written *news)
{
	bool result;

	LWLockAcquire(&schedule->lock, LW_SHARED);
	result = !is_entry_of(news->position, news->table) ||
			 news->earliest < schedule->entries[news->position].earliest || should_launch();
	LWLockRelease(&schedule->lock);
	return result;
}

/* This runs after the commit, so it must not raise an error. */
static void
report(Written *news)
{
	bool complain = false;
	Entry *entry;

	LWLockAcquire(&schedule->lock, LW_EXCLUSIVE);
	entry = entry_of(news->table, clock_now() + expiry_interval());
	entry->earliest = Min(entry->earliest, news->earliest);
	news->position = (int) (entry - schedule->entries);
	if (schedule->worker != NULL)
		SetLatch(schedule->worker);
	else if (should_launch() && !launch() && schedule->no_slot_since == 0)
	{
		schedule->no_slot_since = clock_now();
		complain = true;
	}
	LWLockRelease(&schedule->lock);

	if (complain)
		ereport(LOG,
				errmsg("idem cannot clean up until a background worker slot is free"),
				errhint("Raise max_worker_processes, or call idem.purge() regularly."),
				errhidestmt(true),
				errhidecontext(true));
}

/* Rows that a pass misses because they are only prepared go with a later pass. */
void
expiry_at_xact_event(XactEvent event)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE && event != XACT_EVENT_ABORT)
		return;

	for (int i = 0; i < nwritten; i++)
	{
		if (event != XACT_EVENT_ABORT && written[i].earliest != DT_NOEND && is_news(&written[i]))
			report(&written[i]);
		written[i].earliest = DT_NOEND;
	}
}

/* Since when the worker has found no slot to start in, or 0. */
TimestampTz
expiry_no_slot_since(void)
{
	TimestampTz since;

	attach();
	LWLockAcquire(&schedule->lock, LW_SHARED);
	since = idem_cleanup_interval > 0 ? schedule->no_slot_since : 0;
	LWLockRelease(&schedule->lock);
	return since;
}

/* False if there is one already, which happens when a start took longer than the interval. */
bool
expiry_become_worker(void)
{
	bool vacant;

	attach();
	LWLockAcquire(&schedule->lock, LW_EXCLUSIVE);
	vacant = (schedule->worker == NULL);
	if (vacant)
		schedule->worker = MyLatch;
	schedule->no_slot_since = 0;
	LWLockRelease(&schedule->lock);
	return vacant;
}

static Entry *
first_due(void)
{
	Entry *first = NULL;

	for (int i = 0; i < schedule->nentries; i++)
		if (due_at(&schedule->entries[i]) < (first ? due_at(first) : DT_NOEND))
			first = &schedule->entries[i];
	return first;
}

/* The worker's last act.  If there is no slot for a successor, the next writer tries again. */
void
expiry_hand_over(void)
{
	LWLockAcquire(&schedule->lock, LW_EXCLUSIVE);
	Assert(schedule->worker == MyLatch);
	schedule->worker = NULL;
	schedule->next_launch = DT_NOBEGIN;
	if (first_due() != NULL)
		(void) launch();
	LWLockRelease(&schedule->lock);
}

/* When the next pass is due, and over what; or infinity. */
TimestampTz
expiry_next_due(TableId *id)
{
	TimestampTz due = DT_NOEND;
	Entry *entry;

	LWLockAcquire(&schedule->lock, LW_SHARED);
	entry = first_due();
	if (entry != NULL)
	{
		*id = entry->id;
		due = due_at(entry);
	}
	LWLockRelease(&schedule->lock);
	return due;
}

/* Forgets a database's tables, except those whose OIDs are listed. */
void
expiry_keep_only(Oid database, const List *tables)
{
	LWLockAcquire(&schedule->lock, LW_EXCLUSIVE);
	for (int i = schedule->nentries - 1; i >= 0; i--)
	{
		const TableId *id = &schedule->entries[i].id;

		if (id->database == database && !list_member_oid(tables, id->table))
			schedule->entries[i] = schedule->entries[--schedule->nentries];
	}
	LWLockRelease(&schedule->lock);
}

/* False if no pass over this table is due. */
bool
expiry_begin_pass(Oid table)
{
	Entry *entry;
	bool due;

	LWLockAcquire(&schedule->lock, LW_EXCLUSIVE);
	entry = entry_of(table, DT_NOBEGIN);
	due = (due_at(entry) <= clock_now());
	if (due)
		entry->earliest = DT_NOEND;
	LWLockRelease(&schedule->lock);
	return due;
}

/* Takes the earliest keep_until that the pass left, and the least time until the next pass. */
void
expiry_end_pass(Oid table, TimestampTz earliest, int64 rest)
{
	Entry *entry;

	LWLockAcquire(&schedule->lock, LW_EXCLUSIVE);
	entry = entry_of(table, DT_NOBEGIN);
	entry->earliest = Min(entry->earliest, earliest);
	entry->rest_until = clock_now() + Max(rest, expiry_interval());
	LWLockRelease(&schedule->lock);
}
