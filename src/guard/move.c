/*-------------------------------------------------------------------------
 *
 * move.c
 *	  Pairs up the two events of a row that moves to another partition.
 *
 * Such a row fires no AFTER UPDATE, but AFTER DELETE and then AFTER INSERT.  The
 * header of the deleted row tells that it moved, and in which command.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "guard/guard.h"
#include "util/compat.h"

/* A row that has left its partition, and whose insertion into another is the command's next event. */
typedef struct Move
{
	Oid function; /* the guard's */
	Oid table;
	NameData column;
	SubTransactionId subxact;
	CommandId command;
	NullableDatum value;
} Move;

/* In TopTransactionContext.  There are several for several guards, and when triggers nest. */
static List *moves = NIL;
static MemoryContextCallback forget_moves_callback;

bool
guard_on_heap(Relation rel)
{
	return rel->rd_tableam == GetHeapamTableAmRoutine();
}

static void
forget_moves(void *arg)
{
	moves = NIL;
	forget_moves_callback.func = NULL;
}

/* The newest comes first, since a BEFORE INSERT trigger can drop a row on its way. */
void
guard_note_move(const TriggerData *data, Oid table, AttrNumber column)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(data->tg_relation), column - 1);
	HeapTupleHeader header = data->tg_trigtuple->t_data;
	MemoryContext caller;
	NullableDatum value;
	Move *move;

	if (!guard_on_heap(data->tg_relation) || !HeapTupleHeaderIndicatesMovedPartitions(header))
		return;
	if (forget_moves_callback.func == NULL)
	{
		forget_moves_callback.func = forget_moves;
		MemoryContextRegisterResetCallback(TopTransactionContext, &forget_moves_callback);
	}

	value.value = slot_getattr(data->tg_trigslot, column, &value.isnull);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	if (!value.isnull)
		value.value = datumCopy(value.value, attribute->attbyval, attribute->attlen);
	move = palloc(sizeof(Move));
	*move = (Move){data->tg_trigger->tgfoid, table, attribute->attname, GetCurrentSubTransactionId(), HeapTupleHeaderGetCmax(header), value};
	moves = lcons(move, moves);
	MemoryContextSwitchTo(caller);
}

static bool
is_arrival(const Move *move, const TriggerData *data, Oid table, const char *column)
{
	HeapTupleHeader header = data->tg_trigtuple->t_data;

	if (move->function != data->tg_trigger->tgfoid || move->table != table || strcmp(NameStr(move->column), column) != 0 ||
		move->subxact != GetCurrentSubTransactionId())
		return false;
	return !guard_on_heap(data->tg_relation) ||
		   (!HeapTupleHeaderXminFrozen(header) && HeapTupleHeaderGetCmin(header) == move->command);
}

bool
guard_take_move(const TriggerData *data, Oid table, AttrNumber column, NullableDatum *value)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(data->tg_relation), column - 1);
	ListCell *lc;

	foreach(lc, moves)
	{
		Move *move = lfirst(lc);

		if (!is_arrival(move, data, table, NameStr(attribute->attname)))
			continue;
		*value = move->value;
		if (!value->isnull && !attribute->attbyval)
		{
			value->value = datumCopy(value->value, false, attribute->attlen);
			pfree(DatumGetPointer(move->value.value));
		}
		pfree(move);
		moves = foreach_delete_current(moves, lc);
		return true;
	}
	return false;
}
