/*-------------------------------------------------------------------------
 *
 * read_set.c
 *	  What the current transaction has read from guarded tables.
 *
 * Reads survive the rollback of a savepoint, because the client still has the values.
 *
 * Most transactions that read many rows update none, and a hash table costs several times
 * as much as an array.  So reads are only appended to an array until a cell is first needed.
 *
 * The number of cells is limited.  Past the limit a read is recorded for its whole table,
 * with its snapshot, much as SSI promotes predicate locks.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "lost_updates/read_set.h"

#define MAX_CELLS 200000
#define MAX_PENDING_READS 40000
#define MAX_TEXT_BYTES (4 * 1024 * 1024)

#define SH_PREFIX cell_table
#define SH_ELEMENT_TYPE Cell
#define SH_KEY_TYPE uint64
#define SH_KEY id
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct PendingRead
{
	uint64 cell_id;
	uint64 digest;
	bool is_returned;
} PendingRead;

/* Consecutive reads by one statement. */
typedef struct ReadBatch
{
	ReadSource source; /* its snapshot may be gone */
	int count;
} ReadBatch;

/* Kept until the session ends, since fresh memory would cost each transaction page faults. */
static PendingRead pending_reads[MAX_PENDING_READS];

/* Allocated in TopTransactionContext. */
static struct
{
	List *batches; /* NIL once "cells" exists */
	int pending_count;
	cell_table_hash *cells;
	List *table_reads;
	const char *last_text;
	Size text_bytes;
} read_set;

/* A read-only subtransaction can be followed by writes, but a read-only transaction cannot. */
bool
read_set_is_enabled(void)
{
	return !IsolationUsesXactSnapshot() && (!XactReadOnly || IsSubTransaction());
}

bool
read_set_is_empty(void)
{
	return read_set.batches == NIL && read_set.cells == NULL && read_set.table_reads == NIL;
}

ReadSource
make_read_source(const GuardStatement *statement)
{
	const QueryDesc *query = statement->query;
	ReadSource source = {
		.number = statement->number,
		.snapshot = query->estate->es_snapshot,
		.trigger_depth = statement->trigger_depth,
		.has_parameters = query->params != NULL && query->params->numParams > 0,
	};
	int length;
	const char *text = guard_get_statement_text(statement, &length);
	char *copy;

	if (read_set.last_text != NULL && strncmp(read_set.last_text, text, length) == 0 &&
		read_set.last_text[length] == '\0')
		source.text = read_set.last_text;
	else if (read_set.text_bytes + length < MAX_TEXT_BYTES)
	{
		copy = MemoryContextAllocZero(TopTransactionContext, length + 1);
		read_set.text_bytes += GetMemoryChunkSpace(copy);
		source.text = read_set.last_text = memcpy(copy, text, length);
	}
	return source;
}

static Cell *
insert_cell(uint64 id)
{
	bool found;
	Cell *cell = cell_table_insert(read_set.cells, id, &found);

	if (!found)
		*cell = (Cell){.id = id, .status = cell->status};
	return cell;
}

/* Returns true if the source is the same query as the cell's last read, and so supersedes it. */
static bool
is_repeated_query(const Cell *cell, const ReadSource *source)
{
	return !cell->is_returned && !source->has_parameters && source->text != NULL &&
		   cell->read_statement != NULL && strcmp(source->text, cell->read_statement) == 0;
}

/* A read replaces an earlier one only if whoever made the earlier one gets the new value. */
static void
set_last_read(Cell *cell, const ReadSource *source, const PendingRead *read)
{
	int16 depth = (int16) Min(source->trigger_depth, PG_INT16_MAX);

	if (cell->read_by == 0 ||
		(depth <= cell->read_depth && (read->is_returned || is_repeated_query(cell, source))))
	{
		cell->read_digest = read->digest;
		cell->read_by = source->number;
		cell->read_statement = source->text;
		cell->read_depth = depth;
		cell->is_returned = read->is_returned;
		cell->is_conservative = false;
		cell->later_by = cell->later_depth = 0;
		return;
	}

	if (read->is_returned)
		cell->later_depth = depth;
	else if (read->digest != cell->later_digest)
		cell->later_depth = 0;
	cell->later_digest = read->digest;
	cell->later_by = source->number;
	cell->read_depth = Min(cell->read_depth, depth);
}

/* Creates the hash table, and moves the pending reads into it. */
static void
create_cells(void)
{
	const PendingRead *read = pending_reads;
	ListCell *lc;

	read_set.cells = cell_table_create(TopTransactionContext, 8 + read_set.pending_count, NULL);
	foreach(lc, read_set.batches)
	{
		const ReadBatch *batch = lfirst(lc);

		for (int i = 0; i < batch->count; i++, read++)
			set_last_read(insert_cell(read->cell_id), &batch->source, read);
	}
	list_free_deep(read_set.batches);
	read_set.batches = NIL;
}

/* A pointer to a cell is valid until the next cell is added. */
Cell *
find_cell(uint64 id)
{
	if (read_set.cells == NULL)
		create_cells();
	return cell_table_lookup(read_set.cells, id);
}

/* Returns NULL if the cell is new and the read set is full. */
Cell *
find_or_add_cell(uint64 id)
{
	if (read_set.cells == NULL)
		create_cells();
	return read_set.cells->members < MAX_CELLS ? insert_cell(id) : find_cell(id);
}

static void
append_pending_reads(const ReadSource *source, const ColumnRead *reads, int count)
{
	ReadBatch *batch = read_set.batches != NIL ? llast(read_set.batches) : NULL;
	PendingRead *pending = &pending_reads[read_set.pending_count];

	if (batch == NULL || batch->source.number != source->number)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		batch = palloc(sizeof(ReadBatch));
		*batch = (ReadBatch){*source, 0};
		read_set.batches = lappend(read_set.batches, batch);
		MemoryContextSwitchTo(caller);
	}
	for (int i = 0; i < count; i++)
		pending[i] = (PendingRead){reads[i].cell_id, reads[i].digest, reads[i].is_returned};
	batch->count += count;
	read_set.pending_count += count;
}

/* "update" is the UPDATE of the same table that called the source, or NULL. */
static void
record_in_cell(const ReadSource *source, const ColumnRead *read, const GuardStatement *update)
{
	PendingRead pending = {read->cell_id, read->digest, read->is_returned};
	Cell *cell = find_or_add_cell(read->cell_id);

	if (cell == NULL)
	{
		record_table_read(source, read->table, read->column_bit);
		return;
	}

	/* A function that an UPDATE calls must not replace a read that it has yet to be checked against. */
	if (update != NULL && cell->read_by != 0 && cell->read_by <= update->number)
		return;

	/* If our own update is rolled back, the row returns to its original value. */
	if (TransactionIdIsCurrentTransactionId(cell->row_writer))
		pending.digest = cell->original_digest;
	set_last_read(cell, source, &pending);
}

/* The reads must be of one table. */
void
record_column_reads(const ReadSource *source, const ColumnRead *reads, int count)
{
	const GuardStatement *update = guard_find_writer(reads[0].table, true);

	if (update != NULL && update->number == source->number)
		update = NULL;
	if (read_set.cells == NULL && update == NULL &&
		read_set.pending_count + count <= MAX_PENDING_READS)
	{
		append_pending_reads(source, reads, count);
		return;
	}
	for (int i = 0; i < count; i++)
		record_in_cell(source, &reads[i], update);
}

const TableRead *
find_table_read(Oid table)
{
	ListCell *lc;

	foreach(lc, read_set.table_reads)
		if (((TableRead *) lfirst(lc))->table == table)
			return lfirst(lc);
	return NULL;
}

void
record_table_read(const ReadSource *source, Oid table, uint64 column_mask)
{
	TableRead *read = unconstify(TableRead *, find_table_read(table));

	if (read == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		read = palloc0(sizeof(TableRead));
		read_set.table_reads = lappend(read_set.table_reads, read);
		MemoryContextSwitchTo(caller);
	}

	/* A cursor can be older than the statements that have run since it was opened. */
	if (read->oldest.number == 0 || source->number < read->oldest.number)
	{
		Snapshot snapshot = RegisterSnapshotOnOwner(source->snapshot, TopTransactionResourceOwner);

		UnregisterSnapshotFromOwner(read->oldest.snapshot, TopTransactionResourceOwner);
		read->oldest = *source;
		read->oldest.snapshot = snapshot;
	}
	read->table = table;
	read->column_mask |= column_mask;
	read->last_by = guard_assign_statement_number();
}

/* Deferred triggers have fired before PRE_COMMIT.  An abort releases the snapshots itself. */
pg_attribute_hot void
read_set_at_xact_event(XactEvent event, void *arg)
{
	ListCell *lc;

	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		foreach(lc, read_set.table_reads)
			UnregisterSnapshotFromOwner(((TableRead *) lfirst(lc))->oldest.snapshot,
										TopTransactionResourceOwner);
	}
	memset(&read_set, 0, sizeof(read_set));
}
