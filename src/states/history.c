/*-------------------------------------------------------------------------
 *
 * history.c
 *	  Records the transitions of a machine that has history => true.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"

#include "states/state.h"
#include "store/store.h"
#include "util/clock.h"
#include "util/compat.h"
#include "util/output.h"

enum
{
	CHANGE_TABLE,
	CHANGE_KEY,
	CHANGE_AT,
	CHANGE_XACT,
	CHANGE_COLUMN,
	CHANGE_FROM,
	CHANGE_TO,
	CHANGE_BY,
};

static StoreTable change_table = {
	.name = "state_change_store",
	.nkeys = 4,
	.columns = {
		[CHANGE_TABLE] = {"tbl", REGCLASSOID},
		[CHANGE_KEY] = {"key", TEXTOID},
		[CHANGE_AT] = {"changed_at", TIMESTAMPTZOID},
		[CHANGE_XACT] = {"xact", INT8OID},
		[CHANGE_COLUMN] = {"col", TEXTOID},
		[CHANGE_FROM] = {"from_state", TEXTOID},
		[CHANGE_TO] = {"to_state", TEXTOID},
		[CHANGE_BY] = {"changed_by", TEXTOID},
	},
};

void
history_check_table(Relation rel, Oid key_index)
{
	/* Its name would mean nothing in a dump or to a subscriber. */
	if (rel->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot record a state history for temporary table \"%s\"", RelationGetRelationName(rel)),
				errhint("Call idem.add_state_machine() without history."),
				guard_errtable(rel, InvalidAttrNumber));
	if (!OidIsValid(key_index))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot record a state history for table \"%s\", which has no primary key", RelationGetRelationName(rel)),
				errhint("Add a primary key, or call idem.add_state_machine() without history."),
				guard_errtable(rel, InvalidAttrNumber));
}

/* The text of the key's value, or of a row of its values. */
static char *
key_text(const List *key, TupleTableSlot *row)
{
	TupleDesc desc;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
	int count = 0;
	ListCell *lc;

	foreach(lc, key)
	{
		values[count] = slot_getattr(row, lfirst_int(lc), &nulls[count]);
		count++;
	}
	if (count == 1)
		return canonical_output(values[0], TupleDescAttr(row->tts_tupleDescriptor, linitial_int(key) - 1)->atttypid);

	desc = CreateTemplateTupleDesc(count);
	for (int i = 0; i < count; i++)
		TupleDescCopyEntry(desc, i + 1, row->tts_tupleDescriptor, list_nth_int(key, i));
	TupleDescFinalize(desc);
	return canonical_output(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls)), RECORDOID);
}

/*
 * The writer holds the row's lock, so the clock orders the changes of a row by
 * different transactions.  Those of one transaction never share a time.
 */
static TimestampTz
next_time(void)
{
	static FullTransactionId xact;
	static TimestampTz last;
	TimestampTz now = clock_now();

	last = FullTransactionIdEquals(xact, GetTopFullTransactionId()) ? Max(now, last + 1) : now;
	xact = GetTopFullTransactionId();
	return last;
}

static NullableDatum
label_value(Label label)
{
	return POINTER_VALUE(label.data ? cstring_to_text_with_len(label.data, label.length) : NULL);
}

/* The insert can run triggers, after which the machine may be gone from the cache. */
void
history_record(const Machine *machine, Relation rel, TupleTableSlot *row, Label from, Label to)
{
	Row change;

	history_check_table(rel, machine->key_index);

	row_init(&change, &change_table);
	change.columns[CHANGE_TABLE] = VALUE(ObjectIdGetDatum(machine->table));
	change.columns[CHANGE_KEY] = STRING_VALUE(key_text(machine->key, row));
	change.columns[CHANGE_AT] = TIME_VALUE(next_time());
	change.columns[CHANGE_XACT] = BIGINT_VALUE((int64) U64FromFullTransactionId(GetTopFullTransactionId()));
	change.columns[CHANGE_COLUMN] = STRING_VALUE(NameStr(machine->name));
	change.columns[CHANGE_FROM] = label_value(from);
	change.columns[CHANGE_TO] = label_value(to);
	change.columns[CHANGE_BY] = STRING_VALUE(GetUserNameFromId(GetUserId(), false));
	store_insert(&change);
}
