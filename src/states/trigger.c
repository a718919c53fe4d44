/*-------------------------------------------------------------------------
 *
 * trigger.c
 *	  Judges each write to a column that has a state machine.
 *
 * The judging is done AFTER the write, where the old row is the one that was
 * really replaced and the new one is final, whatever other triggers did.  It is
 * also cheaper: a BEFORE trigger makes PostgreSQL lock the row first.
 *
 * A row that moves to another partition fires no AFTER UPDATE, but AFTER DELETE
 * and then AFTER INSERT, which we pair up.  Neither knows which columns the
 * UPDATE named, so partitioned tables have a BEFORE UPDATE trigger as well, for
 * the two rules that depend on that.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "replication/logicalworker.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "call/errors.h"
#include "call/function.h"
#include "call/stats.h"
#include "guard/log_mode.h"
#include "guard/restore.h"
#include "lost_updates/lost_update.h"
#include "states/state.h"
#include "util/compat.h"

/* How many of the allowed states an error lists. */
#define MAX_LISTED 20

typedef struct Change
{
	const Machine *machine;
	Relation rel;
	TupleTableSlot *row; /* the new one */
	bool is_insert;
	Label from;
	Label to;
	const char *read_statement; /* for a stale write, if known */
} Change;

static bool
is_allowed(const Change *change, const State *to)
{
	const Rules *rules = &change->machine->rules;

	if (change->is_insert)
		return to != NULL && to->initial;
	return rules_allow(rules, rules_find(rules, change->from), to);
}

static void
append_allowed(StringInfo detail, const Change *change)
{
	const Rules *rules = &change->machine->rules;
	int count = 0;

	if (change->is_insert)
		appendStringInfoString(detail, " Initial states: ");
	else
		appendStringInfo(detail, " Allowed from %s: ", state_quoted(change->from));

	for (int i = 0; i < rules->nstates; i++)
		if (is_allowed(change, &rules->states[i]) && ++count <= MAX_LISTED)
			appendStringInfo(detail, "%s%s", count > 1 ? ", " : "", state_quoted(rules->states[i].label));
	if (count > MAX_LISTED)
		appendStringInfo(detail, " and %d more", count - MAX_LISTED);
	appendStringInfoString(detail, count == 0 ? "none." : ".");
}

/* The states that are allowed would give the stored one away, so they are hidden with it. */
static char *
describe(const Change *change, const char *key)
{
	StringInfoData detail;

	initStringInfo(&detail);
	appendStringInfo(&detail, "%s%s cannot ", key ? "Row " : "The row", key ? key : "");
	if (!guard_may_show(change->rel, change->machine->column))
	{
		appendStringInfoString(&detail, "change to the new state.");
		return detail.data;
	}

	if (change->is_insert)
		appendStringInfo(&detail, "start in %s.", state_quoted(change->to));
	else
		appendStringInfo(&detail, "change from %s to %s.", state_quoted(change->from), state_quoted(change->to));
	append_allowed(&detail, change);
	return detail.data;
}

/* Raises the error.  In log mode it logs the violation and returns. */
static void
refuse(const Change *change, int sqlerrcode, const char *name, const char *problem, const char *hint)
{
	const Machine *machine = change->machine;
	char *key;

	if (machine->rules.is_log_mode)
	{
		guard_log_violation(&(Violation){
			"state_machine", name, change->rel, change->row, machine->column, change->read_statement});
		return;
	}

	key = guard_describe_key(change->rel, change->row);
	if (sqlerrcode == ERRCODE_ILLEGAL_TRANSITION)
		stats_count("state_machine", name);
	else
		guard_count_refusal("state_machine", name, change->rel, key);

	ereport(ERROR,
			errcode(sqlerrcode),
			errmsg("%s: column \"%s\" of table \"%s\" %s",
				   name,
				   NameStr(machine->name),
				   get_rel_name(machine->table),
				   problem),
			errdetail("%s", describe(change, key)),
			errhint("%s", hint),
			guard_errtable(change->rel, machine->column));
}

static void
refuse_illegal(const Change *change)
{
	refuse(change,
		   ERRCODE_ILLEGAL_TRANSITION,
		   "illegal_transition",
		   "cannot be set to this state",
		   change->is_insert ? "Insert the row in an initial state." :
							   "Read the row again.  For events that arrive out of order, use idem.classify_transition().");
}

static void
refuse_repeat(const Change *change)
{
	refuse(change,
		   ERRCODE_REPEATED_TRANSITION,
		   "repeated_transition",
		   "already has this state",
		   change->machine->rules.allow_repeats ?
			   "On a versioned table, an UPDATE that repeats the state must set the version too." :
			   "This is probably a duplicate request.  If your ORM writes every column on save, "
			   "use allow_repeats => true together with idem.add_version().");
}

/* The two rules for an UPDATE that names the column. */
static void
check_named(const Change *change, const TriggerData *data, bool is_lost_update)
{
	const Machine *machine = change->machine;
	const State *state;

	/* In READ COMMITTED, an UPDATE goes on with the newest version of a row that has changed. */
	if (is_lost_update ||
		(ActiveSnapshotSet() && guard_column_changed_since(data, machine->column, GetActiveSnapshot())))
	{
		refuse(change,
			   ERRCODE_STALE_WRITE,
			   "stale_write",
			   "was changed by another transaction",
			   machine->key != NIL ?
				   "Read the row again, and decide whether the change still applies." :
				   "Read the row again.  The table has no primary key, so a concurrent update of any column raises this error.");
		return;
	}

	if (!same_label(change->from, change->to))
		return;
	state = rules_find(&machine->rules, change->to);
	if (state == NULL || rules_allow(&machine->rules, state, state))
		return;
	if (!machine->rules.allow_repeats ||
		(machine->version != InvalidAttrNumber && !guard_update_names(data, machine->version)))
		refuse_repeat(change);
}

/* After a write that changed the state, or set it to what it was and passed check_named(). */
static void
check_edge(const Change *change)
{
	const Machine *machine = change->machine;
	const State *to = rules_find(&machine->rules, change->to);

	if (is_allowed(change, to))
		stats_count("state_machine", "ok");
	else if (to != NULL && same_label(change->from, change->to))
	{
		if (machine->rules.allow_repeats)
			stats_count("state_machine", "allowed_repeat");
		return;
	}
	else
		refuse_illegal(change);

	/* In log mode the history has the illegal transitions too, except those to NULL. */
	if (machine->rules.history && change->to.data != NULL)
		history_record(machine, change->rel, change->row, change->from, change->to);
}

static void
on_update(const Machine *machine, const TriggerData *data)
{
	Change change = {
		.machine = machine,
		.rel = data->tg_relation,
		.row = data->tg_newslot,
		.from = state_of_row(machine, data->tg_trigslot),
		.to = state_of_row(machine, data->tg_newslot),
	};
	bool named = guard_update_names(data, machine->column);
	LostUpdate lost = {0};
	bool is_lost_update = find_lost_update(data, machine->column, &lost);

	/* In log mode the AFTER trigger must not log what the BEFORE trigger has logged. */
	change.read_statement = lost.read_statement;
	if ((named || is_lost_update) &&
		!(machine->rules.is_log_mode && machine->has_before_trigger && TRIGGER_FIRED_AFTER(data->tg_event)))
		check_named(&change, data, is_lost_update);
	if (TRIGGER_FIRED_AFTER(data->tg_event) && (named || !same_label(change.from, change.to)))
		check_edge(&change);
}

static void
on_insert(const Machine *machine, const TriggerData *data)
{
	Change change = {
		.machine = machine,
		.rel = data->tg_relation,
		.row = data->tg_trigslot,
		.to = state_of_row(machine, data->tg_trigslot),
	};
	NullableDatum from;

	change.is_insert = !guard_take_move(data, machine->table, machine->column, &from);
	if (change.is_insert && restore_is_loading(change.rel))
		return;
	if (!change.is_insert && !from.isnull)
		change.from = state_label(machine->type, from.value);
	if (change.is_insert || !same_label(change.from, change.to))
		check_edge(&change);
}

IDEM_FUNCTION(state_machine_guard, 0)
{
	TriggerData *data = guard_called(fcinfo);
	TriggerEvent event = data->tg_event;
	const Machine *machine;

	if (!TRIGGER_FIRED_FOR_ROW(event) || !(TRIGGER_FIRED_AFTER(event) || TRIGGER_FIRED_BY_UPDATE(event)))
		guard_misfired(data->tg_trigger);

	/* The publisher has judged the write, and a replicated UPDATE names every column. */
	if (IsLogicalWorker())
		return PointerGetDatum(data->tg_newtuple);
	machine = machine_of_trigger(data->tg_relation, data->tg_trigger);

	if (TRIGGER_FIRED_BY_UPDATE(event))
		on_update(machine, data);
	else if (TRIGGER_FIRED_BY_INSERT(event))
		on_insert(machine, data);
	else
		guard_note_move(data, machine->table, machine->column);
	return PointerGetDatum(data->tg_newtuple);
}
