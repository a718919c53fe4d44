/*-------------------------------------------------------------------------
 *
 * machine.c
 *	  Finds the state machine of a trigger or a column, and the state of a row.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_trigger.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "states/state.h"
#include "util/compat.h"
#include "versions/version.h"

/* The type by which state_label() reads the column. */
Oid
state_type(Relation rel, AttrNumber column)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), column - 1);
	Oid type = getBaseType(attribute->atttypid);

	if (type_is_enum(type))
		type = ANYENUMOID;
	if (attribute->attgenerated || (type != TEXTOID && type != VARCHAROID && type != ANYENUMOID &&
									type != INT2OID && type != INT4OID && type != INT8OID))
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of table \"%s\" cannot have a state machine",
					   NameStr(attribute->attname),
					   RelationGetRelationName(rel)),
				attribute->attgenerated ? errdetail("It is generated.") :
										  errdetail("Its type is %s.", format_type_be(attribute->atttypid)),
				errhint("Use text, varchar, an enum, an integer or a domain over one of these."),
				guard_errtable(rel, column));
	return type;
}

static Label
integer_label(int64 value)
{
	char *digits = palloc(MAXINT8LEN + 1);

	return (Label){digits, pg_lltoa(value, digits)};
}

/* An enum's label is looked up each time, so that there is nothing to forget when it is renamed. */
Label
state_label(Oid type, Datum value)
{
	const char *name;
	const text *string;

	switch (type)
	{
		case INT2OID:
			return integer_label(DatumGetInt16(value));
		case INT4OID:
			return integer_label(DatumGetInt32(value));
		case INT8OID:
			return integer_label(DatumGetInt64(value));
		case ANYENUMOID:
			name = DatumGetCString(DirectFunctionCall1(enum_out, value));
			return (Label){name, (int) strlen(name)};
		default:
			string = DatumGetTextPP(value);
			return (Label){VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string)};
	}
}

/* The label may point into the row. */
Label
state_of_row(const Machine *machine, TupleTableSlot *row)
{
	bool isnull;
	Datum value = slot_getattr(row, machine->column, &isnull);

	return isnull ? (Label){0} : state_label(machine->type, value);
}

/* For a message.  What is too long to be a state is cut short. */
char *
state_quoted(Label label)
{
	int length;

	if (label.data == NULL)
		return "null";
	length = pg_mbcliplen(label.data, label.length, MAX_NAME_BYTES);
	return psprintf("%s%s", quoted_cstring(pnstrdup(label.data, length)), length < label.length ? "..." : "");
}

static AttrNumber
version_column(Relation rel)
{
	List *triggers = guard_triggers(rel, VERSION_GUARD);

	return triggers != NIL ? guard_column(linitial(triggers)) : InvalidAttrNumber;
}

static bool
has_before_trigger(Relation rel, AttrNumber column)
{
	ListCell *lc;

	foreach(lc, guard_triggers(rel, STATE_GUARD))
		if (TRIGGER_FOR_BEFORE(((Trigger *) lfirst(lc))->tgtype) && guard_column_if_any(lfirst(lc)) == column)
			return true;
	return false;
}

static List *
key_columns(Oid key_index, MemoryContext context)
{
	Relation index = index_open(key_index, AccessShareLock);
	MemoryContext caller = MemoryContextSwitchTo(context);
	List *columns = NIL;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		columns = lappend_int(columns, index->rd_index->indkey.values[i]);
	MemoryContextSwitchTo(caller);
	index_close(index, AccessShareLock);
	return columns;
}

static void *
build_machine(Relation rel, const Trigger *trigger, Watch *watch)
{
	MemoryContext context = watch->context;
	Machine *machine = MemoryContextAllocZero(context, sizeof(Machine));

	if (trigger->tgnargs != 1)
		guard_misfired(trigger);
	machine->table = guard_table(rel);
	machine->column = guard_column(trigger);
	machine->name = TupleDescAttr(RelationGetDescr(rel), machine->column - 1)->attname;
	machine->type = state_type(rel, machine->column);
	machine->version = version_column(rel);
	machine->has_before_trigger = has_before_trigger(rel, machine->column);
	machine->key_index = guard_primary_key(rel);
	if (OidIsValid(machine->key_index))
		machine->key = key_columns(machine->key_index, context);
	rules_parse(&machine->rules, trigger->tgargs[0], context);
	return machine;
}

const Machine *
machine_of_trigger(Relation rel, const Trigger *trigger)
{
	return guard_cached(rel, trigger, build_machine);
}

/* The machine that a function's first two arguments name. */
const Machine *
machine_of_args(FunctionCallInfo fcinfo)
{
	Relation rel = arg_relation(fcinfo, 0, "tbl");
	AttrNumber column = guard_column_arg(fcinfo, rel);
	Oid function = guard_function(STATE_GUARD);

	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];
		const Machine *machine = trigger->tgfoid == function ? machine_of_trigger(rel, trigger) : NULL;

		if (machine != NULL && machine->column == column)
		{
			relation_close(rel, NoLock);
			return machine;
		}
	}
	ereport(ERROR,
			errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("column \"%s\" of table \"%s\" has no state machine",
				   NameStr(*PG_GETARG_NAME(1)),
				   RelationGetRelationName(rel)),
			errhint("Add one with idem.add_state_machine()."),
			errtablecol(rel, column));
}

const State *
state_arg(FunctionCallInfo fcinfo, int n, const Rules *rules)
{
	return PG_ARGISNULL(n) ? NULL : rules_find(rules, state_label(TEXTOID, PG_GETARG_DATUM(n)));
}

/* A repeat is no transition, even where allow_repeats lets it pass. */
IDEM_FUNCTION(can_transition, 4)
{
	const Rules *rules = &machine_of_args(fcinfo)->rules;

	PG_RETURN_BOOL(rules_allow(rules, state_arg(fcinfo, 2, rules), state_arg(fcinfo, 3, rules)));
}
