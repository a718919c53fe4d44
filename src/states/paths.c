/*-------------------------------------------------------------------------
 *
 * paths.c
 *	  Classifies a transition by reachability, for events that arrive out of order.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "states/state.h"
#include "util/value.h"

/* Values of a state's predecessor in the search, other than the index of a state. */
#define NOT_VISITED (-1)
#define NO_PREDECESSOR (-2)

typedef enum TransitionKind
{
	TRANSITION_ALLOWED,
	TRANSITION_REPEATED,
	TRANSITION_EARLY,
	TRANSITION_LATE,
	TRANSITION_ILLEGAL,
} TransitionKind;

static const char *const kind_names[] = {
	[TRANSITION_ALLOWED] = "allowed",
	[TRANSITION_REPEATED] = "repeated",
	[TRANSITION_EARLY] = "early",
	[TRANSITION_LATE] = "late",
	[TRANSITION_ILLEGAL] = "illegal",
};

/*
 * Returns the states after "from" on a shortest path of at least one edge to "to", or NIL
 * if there is none.  A NULL "from" stands for no row, from which each initial state follows.
 */
static List *
find_shortest_path(const Rules *rules, const State *from, const State *to)
{
	int *predecessors = palloc(rules->nstates * sizeof(int));
	int *queue = palloc(rules->nstates * sizeof(int));
	int target = (int) (to - rules->states);
	int queue_length = 0;
	List *path = NIL;

	for (int i = 0; i < rules->nstates; i++)
	{
		bool is_first = from != NULL ? rules_allow(rules, from, &rules->states[i]) : rules->states[i].initial;

		predecessors[i] = is_first ? NO_PREDECESSOR : NOT_VISITED;
		if (is_first)
			queue[queue_length++] = i;
	}
	for (int head = 0; head < queue_length && predecessors[target] == NOT_VISITED; head++)
	{
		const State *state = &rules->states[queue[head]];

		for (int i = 0; i < state->ntargets; i++)
		{
			if (predecessors[state->targets[i]] != NOT_VISITED)
				continue;
			predecessors[state->targets[i]] = queue[head];
			queue[queue_length++] = state->targets[i];
		}
	}

	for (int i = target; predecessors[target] != NOT_VISITED && i != NO_PREDECESSOR; i = predecessors[i])
		path = lcons(&rules->states[i], path);
	return path;
}

static TransitionKind
classify(const Rules *rules, const State *from, const State *to, bool has_row)
{
	if (to == NULL || (from == NULL && has_row))
		return TRANSITION_ILLEGAL;
	if (has_row ? rules_allow(rules, from, to) : to->initial)
		return TRANSITION_ALLOWED;
	if (from == to)
		return TRANSITION_REPEATED;
	if (find_shortest_path(rules, from, to) != NIL)
		return TRANSITION_EARLY;
	return has_row && find_shortest_path(rules, to, from) != NIL ? TRANSITION_LATE : TRANSITION_ILLEGAL;
}

IDEM_FUNCTION(classify_transition, 4)
{
	const Rules *rules = &machine_of_args(fcinfo)->rules;
	TransitionKind kind =
		classify(rules, state_arg(fcinfo, 2, rules), state_arg(fcinfo, 3, rules), !PG_ARGISNULL(2));

	PG_RETURN_TEXT_P(cstring_to_text(kind_names[kind]));
}

static char *
quote_state_arg(FunctionCallInfo fcinfo, int n)
{
	return state_quoted(PG_ARGISNULL(n) ? (Label){0} : state_label(TEXTOID, PG_GETARG_DATUM(n)));
}

IDEM_FUNCTION(plan_transitions, 5)
{
	const Machine *machine = machine_of_args(fcinfo);
	const Rules *rules = &machine->rules;
	const State *from = state_arg(fcinfo, 2, rules);
	const State *to = state_arg(fcinfo, 3, rules);
	bool can_catch_up = arg_bool(fcinfo, 4, "catch_up");
	TransitionKind kind = classify(rules, from, to, !PG_ARGISNULL(2));
	ArrayBuildState *labels = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *lc;

	if (kind == TRANSITION_ILLEGAL || (kind == TRANSITION_EARLY && !can_catch_up))
		ereport(ERROR,
				errcode(ERRCODE_ILLEGAL_TRANSITION),
				errmsg("illegal_transition: column \"%s\" of table \"%s\" cannot be set to this state%s",
					   NameStr(machine->name),
					   get_rel_name(machine->table),
					   kind == TRANSITION_EARLY ? " yet" : ""),
				errdetail("The transition from %s to %s is %s.",
						  quote_state_arg(fcinfo, 2),
						  quote_state_arg(fcinfo, 3),
						  kind_names[kind]),
				kind == TRANSITION_EARLY ? errhint("Respond with an error, so that the event is redelivered.") :
										   errhint("Declare the sender's states and transitions with idem.add_state_machine()."));

	foreach(lc, kind == TRANSITION_ALLOWED || kind == TRANSITION_EARLY ? find_shortest_path(rules, from, to) : NIL)
	{
		Datum label = CStringGetTextDatum(((const State *) lfirst(lc))->label.data);

		accumArrayResult(labels, label, false, TEXTOID, CurrentMemoryContext);
	}
	return makeArrayResult(labels, CurrentMemoryContext);
}
