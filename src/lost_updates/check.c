/*-------------------------------------------------------------------------
 *
 * check.c
 *	  Checks an updated row against the transaction's reads, and records the write.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/datum.h"

#include "guard/guard.h"
#include "lost_updates/lost_update.h"
#include "lost_updates/read_set.h"
#include "lost_updates/tracked_table.h"

typedef struct RowUpdate
{
	const TriggerData *data;
	const TrackedTable *table;
	const TableRead *table_read; /* or NULL */
	GuardStatement *statement;	 /* or NULL, and then no column counts as assigned blindly */
	uint64 old_key;
	uint64 new_key;
} RowUpdate;

static bool
is_covered(const RowUpdate *update, const TrackedColumn *column, AttrNumber only_column)
{
	return column->guard == update->data->tg_trigger->tgfoid &&
		   (only_column == InvalidAttrNumber || column->attnum == only_column);
}

static const UpdateColumns *
get_update_columns(const RowUpdate *update)
{
	static const UpdateColumns no_columns = {0};

	if (update->statement == NULL)
		return &no_columns;
	return guard_get_update_columns(update->statement, update->table->table, update->data->tg_relation);
}

/* A statement that this UPDATE called may have read the new row, before the trigger fired. */
static bool
was_read_before_update(const RowUpdate *update, const Cell *cell)
{
	return cell->read_by != 0 &&
		   (update->statement == NULL || cell->read_by <= update->statement->number);
}

/* Returns true if the UPDATE made the read, or has the value that it returned at this depth. */
static bool
is_read_available(const RowUpdate *update, uint64 read_by, bool is_returned, int trigger_depth)
{
	return update->statement != NULL &&
		   (read_by == update->statement->number ||
			(is_returned && trigger_depth <= update->statement->trigger_depth));
}

/* Returns true if the column had changed since it was read when the transaction locked the row. */
static bool
is_stale_by_cell(const RowUpdate *update, const Cell *cell)
{
	bool uses_later_read =
		is_read_available(update, cell->later_by, cell->later_depth > 0, cell->later_depth);

	return cell->read_by != 0 && !TransactionIdIsCurrentTransactionId(cell->column_writer) &&
		   (uses_later_read ? cell->later_digest : cell->read_digest) != cell->original_digest;
}

/* Returns true if the column has changed since a read that was recorded only for its table. */
static bool
is_stale_by_table_read(const RowUpdate *update, const TrackedColumn *column, const Cell *cell)
{
	const TableRead *read = update->table_read;

	if (read == NULL || (read->column_mask & column->bit) == 0 ||
		(cell != NULL && cell->read_by > read->last_by &&
		 is_read_available(update, cell->read_by, cell->is_returned, cell->read_depth)))
		return false;
	return guard_column_changed_since(update->data, column->attnum, read->oldest.snapshot);
}

/* Returns false only if the two values are certainly equal.  It detoasts neither. */
static bool
may_have_changed(const TriggerData *data, AttrNumber attnum)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(data->tg_relation), attnum - 1);
	NullableDatum old;
	NullableDatum new;

	old.value = slot_getattr(data->tg_trigslot, attnum, &old.isnull);
	new.value = slot_getattr(data->tg_newslot, attnum, &new.isnull);
	if (old.isnull || new.isnull)
		return old.isnull != new.isnull;
	return !datumIsEqual(old.value, new.value, attribute->attbyval, attribute->attlen);
}

/*
 * Returns true if the cell has yet to be filled in for the transaction's first update of the row.
 * A trigger for an earlier row of that statement can update this row again, and be checked first.
 */
static bool
is_first_update(const RowUpdate *update, const Cell *cell)
{
	TransactionId creator = HeapTupleHeaderGetXmin(update->data->tg_trigtuple->t_data);

	return !TransactionIdIsCurrentTransactionId(cell->row_writer) ||
		   !TransactionIdIsCurrentTransactionId(creator);
}

/*
 * Fills in *cell for the transaction's first update of the row.  The row is locked from
 * now on, so later updates are checked against the value that it has now.
 */
static void
record_first_update(const RowUpdate *update, const TrackedColumn *column, Cell *cell)
{
	TransactionId creator = HeapTupleHeaderGetXmin(update->data->tg_trigtuple->t_data);
	bool is_stale = is_stale_by_table_read(update, column, cell);

	cell->original_digest = digest_column(update->data->tg_trigslot, column->attnum);
	cell->row_writer = GetCurrentTransactionId();
	cell->column_writer = InvalidTransactionId;
	if (TransactionIdIsCurrentTransactionId(creator))
	{
		/* We inserted this version, or updated the row before the cell existed. */
		cell->column_writer = creator;
	}
	else if (is_stale)
	{
		cell->read_digest = ~cell->original_digest;
		cell->read_by = update->table_read->oldest.number;
		cell->read_statement = update->table_read->oldest.text;
		cell->later_by = cell->later_depth = cell->read_depth = 0;
		cell->is_returned = true;
		cell->is_conservative = true;
	}
	else if (!was_read_before_update(update, cell))
		cell->read_digest = cell->later_digest = cell->original_digest;
}

/* Returns false if the cell would have to be added to a full read set. */
static bool
store_cell(Cell cell, uint64 id)
{
	Cell *stored = find_or_add_cell(id);

	if (stored == NULL)
		return false;
	cell.id = id;
	cell.status = stored->status;
	*stored = cell;
	return true;
}

/* Records the update of one column.  Returns true, and fills in *result, if it is a lost update. */
static bool
check_column(const RowUpdate *update, const TrackedColumn *column, LostUpdate *result)
{
	const Cell *stored = find_cell(get_cell_id(update->old_key, column));
	bool is_assigned = guard_update_names(update->data, column->attnum);
	bool is_stale;
	bool is_stored;
	Cell cell;

	/* In a subtransaction, a later read needs the value that a rollback would restore. */
	if (stored == NULL && !is_stale_by_table_read(update, column, NULL) &&
		!(IsSubTransaction() && may_have_changed(update->data, column->attnum)))
		return false;

	cell = stored != NULL ? *stored : (Cell){0};
	if (is_first_update(update, &cell))
		record_first_update(update, column, &cell);
	is_stale = is_stale_by_cell(update, &cell);
	if (is_assigned && !TransactionIdIsCurrentTransactionId(cell.column_writer))
		cell.column_writer = GetCurrentTransactionId();

	is_stored = store_cell(cell, get_cell_id(update->old_key, column));
	if (update->new_key != update->old_key)
		is_stored = store_cell(cell, get_cell_id(update->new_key, column));

	/* Without a cell, a later assignment of a stale column could not be detected. */
	if (!is_stale ||
		(is_assigned ? !bms_is_member(column->attnum, get_update_columns(update)->blind) : is_stored))
		return false;
	*result = (LostUpdate){column->attnum, cell.read_statement, cell.is_conservative || !is_assigned};
	return true;
}

/*
 * Records the statement's own read of the column.  Because the row is locked, that read
 * matters only if it replaces a stale one, or if a rollback can release the lock.
 */
static void
record_own_read(const RowUpdate *update, const TrackedColumn *column)
{
	ColumnRead read = {
		.cell_id = get_cell_id(update->new_key, column),
		.column_bit = column->bit,
		.table = update->table->table,
	};
	const Cell *cell = find_cell(read.cell_id);
	ReadSource source;

	if (!IsSubTransaction() && (cell == NULL || (cell->read_digest == cell->original_digest && cell->later_by == 0)))
		return;
	read.is_returned = bms_is_member(column->attnum, get_update_columns(update)->returned);
	if (!read.is_returned && !bms_is_member(column->attnum, get_update_columns(update)->read))
		return;
	read.digest = digest_column(update->data->tg_trigslot, column->attnum);
	source = make_read_source(update->statement);
	record_column_reads(&source, &read, 1);
}

/*
 * Returns true, and describes the first such column in *result, if the UPDATE assigns
 * without reading it a column that has changed since this transaction last read it.
 *
 * A guard's row trigger must call this for every UPDATE, whichever columns it assigns.
 * It covers only_column, or if that is 0 every column of the trigger function's guard.
 */
bool
find_lost_update(const TriggerData *data, AttrNumber only_column, LostUpdate *result)
{
	const TrackedTable *table;
	RowUpdate update;
	LostUpdate other;
	bool found = false;

	if (!read_set_is_enabled() || (read_set_is_empty() && !IsSubTransaction()))
		return false;
	table = get_tracked_table(data->tg_relation);
	update = (RowUpdate){
		.data = data,
		.table = table,
		.table_read = find_table_read(table->table),
		.statement = guard_find_writer(table->table, true),
		.old_key = digest_columns(data->tg_trigslot, table->key, table->key_count),
		.new_key = digest_columns(data->tg_newslot, table->key, table->key_count),
	};

	for (int i = 0; i < table->column_count; i++)
		if (is_covered(&update, &table->columns[i], only_column))
			found |= check_column(&update, &table->columns[i], found ? &other : result);

	/* A rejected statement returns nothing. */
	for (int i = 0; i < table->column_count && !found; i++)
		if (is_covered(&update, &table->columns[i], only_column))
			record_own_read(&update, &table->columns[i]);
	return found;
}
