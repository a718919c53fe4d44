/*-------------------------------------------------------------------------
 *
 * state.h
 *	  State machines: their rules, and what the trigger knows about its column.
 *
 * Whatever the column's type, a state is known by its text and compared as bytes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_STATE_H
#define IDEM_STATE_H

#include "utils/jsonb.h"

#include "guard/guard.h"

/* The trigger function, in schema idem. */
#define STATE_GUARD "_state_machine_guard"

#define MAX_STATES 10000
#define MAX_RULES_BYTES (1024 * 1024)

/* Not terminated.  The data is a null pointer for NULL. */
typedef struct Label
{
	const char *data;
	int length;
} Label;

typedef struct State
{
	Label label; /* this one is terminated */
	bool initial;
	int ntargets;
	int *targets; /* indexes of states, ascending */
} State;

typedef struct Rules
{
	int nstates;
	State *states; /* in the order of their labels */
	bool any_initial;
	bool allow_repeats;
	bool history;
	bool is_log_mode;
} Rules;

typedef struct Machine
{
	Rules rules;
	Oid table;			/* the root, if the trigger is on a partition */
	NameData name;		/* of the column */
	AttrNumber column;	/* as the trigger's own table numbers it, like the next two */
	AttrNumber version; /* the column of add_version(), or 0 */
	List *key;			/* the primary key's columns */
	Oid key_index;
	bool has_before_trigger;
	Oid type; /* the column's, under any domains; ANYENUMOID for an enum */
} Machine;

/* rules.c */
extern void rules_parse(Rules *rules, const char *json, MemoryContext context);
extern void rules_parse_transitions(Rules *rules, const JsonbValue *transitions, MemoryContext context);
extern void rules_limit_initial(Rules *rules, const Label *labels, int count);
extern char *rules_to_json(const Rules *rules);
extern const State *rules_find(const Rules *rules, Label label);
extern bool rules_allow(const Rules *rules, const State *from, const State *to);

/* machine.c */
extern Oid state_type(Relation rel, AttrNumber column);
extern Label state_label(Oid type, Datum value);
extern Label state_of_row(const Machine *machine, TupleTableSlot *row);
extern const Machine *machine_of_trigger(Relation rel, const Trigger *trigger);
extern const Machine *machine_of_args(FunctionCallInfo fcinfo);
extern const State *state_arg(FunctionCallInfo fcinfo, int n, const Rules *rules);
extern char *state_quoted(Label label);

/* history.c */
extern void history_check_table(Relation rel, Oid key_index);
extern void history_record(const Machine *machine, Relation rel, TupleTableSlot *row, Label from, Label to);

static inline bool
same_label(Label a, Label b)
{
	if (a.data == NULL || b.data == NULL)
		return a.data == b.data;
	return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

#endif /* IDEM_STATE_H */
