/*-------------------------------------------------------------------------
 *
 * rules.c
 *	  A state machine's rules: from JSON, to JSON, and what they allow.
 *
 * The JSON is the argument of the triggers, and so a part of every dump:
 *
 * 	{"transitions": {"a": ["b"], "b": []}, "initial": ["a"] or null,
 * 	 "allow_repeats": false, "history": false}
 *
 * In log mode it also has "action": "log".
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "call/args.h"
#include "guard/log_mode.h"
#include "states/state.h"
#include "util/compat.h"

static void
refuse(const char *problem, const Label *state)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid state machine: %s", problem),
			state ? errdetail("The state is %s.", state_quoted(*state)) : 0,
			errhint("In transitions, map each state to an array of its next states, "
					"as in {\"ordered\": [\"billed\", \"cancelled\"]}."));
}

static inline int
compare_labels(const void *a, const void *b)
{
	const Label *x = a;
	const Label *y = b;
	int order = memcmp(x->data, y->data, Min(x->length, y->length));

	return order != 0 ? order : x->length - y->length;
}

static int
compare_indexes(const void *a, const void *b)
{
	return *(const int *) a - *(const int *) b;
}

/* A State starts with its Label. */
const State *
rules_find(const Rules *rules, Label label)
{
	if (label.data == NULL)
		return NULL;
	return bsearch(&label, rules->states, rules->nstates, sizeof(State), compare_labels);
}

/* Is this edge declared?  Either state may be a null pointer, for one that is not declared. */
bool
rules_allow(const Rules *rules, const State *from, const State *to)
{
	int target;

	if (from == NULL || to == NULL || from->ntargets == 0)
		return false;
	target = (int) (to - rules->states);
	return bsearch(&target, from->targets, from->ntargets, sizeof(int), compare_indexes) != NULL;
}

static Label
parse_label(const JsonbValue *value)
{
	Label label = {0};

	if (value->type == jbvString)
		label = (Label){value->val.string.val, value->val.string.len};
	else if (value->type == jbvNumeric)
	{
		label.data = numeric_normalize(value->val.numeric);
		label.length = (int) strlen(label.data);
	}
	else
		refuse("a state must be a string or a number", NULL);

	if (label.length == 0)
		refuse("a state must not be empty", NULL);
	check_size(label.length, MAX_NAME_BYTES, "a state");
	return label;
}

static bool
is_container(const JsonbValue *value, uint32 kind)
{
	return value != NULL && value->type == jbvBinary && (value->val.binary.data->header & kind) != 0;
}

static JsonbValue *
member(JsonbContainer *object, const char *key)
{
	return getKeyJsonValueFromContainer(object, key, (int) strlen(key), NULL);
}

static bool
parse_flag(JsonbContainer *object, const char *key)
{
	JsonbValue *value = member(object, key);

	if (value == NULL || value->type != jbvBool)
	{
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("invalid state machine: %s must be true or false", key),
				errhint("Call idem.add_state_machine() with a value for %s.", key));
		pg_unreachable();
	}
	return value->val.boolean;
}

/* Every state that is mentioned, as a key or as a target, is declared. */
static void
parse_states(Rules *rules, JsonbContainer *transitions, MemoryContext context)
{
	JsonbIterator *it = JsonbIteratorInit(transitions);
	JsonbIteratorToken token;
	JsonbValue value;
	StringInfoData found;
	Label *labels;
	size_t count;

	initStringInfo(&found);
	while ((token = JsonbIteratorNext(&it, &value, false)) != WJB_DONE)
		if (token == WJB_KEY || token == WJB_ELEM)
		{
			Label label = parse_label(&value);

			appendBinaryStringInfo(&found, (const char *) &label, sizeof(label));
		}

	labels = (Label *) found.data;
	count = found.len / sizeof(Label);
	qsort(labels, count, sizeof(Label), compare_labels);
	count = qunique(labels, count, sizeof(Label), compare_labels);
	if (count == 0)
		refuse("transitions must not be empty", NULL);
	if (count > MAX_STATES)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("state machine has too many states"),
				errdetail("transitions has %zu states, and the limit is %d.", count, MAX_STATES),
				errhint("Store values that are not states in another column."));

	rules->nstates = (int) count;
	rules->states = MemoryContextAllocZero(context, count * sizeof(State));
	for (size_t i = 0; i < count; i++)
	{
		char *copy = MemoryContextAllocZero(context, labels[i].length + 1);

		memcpy(copy, labels[i].data, labels[i].length);
		rules->states[i].label = (Label){copy, labels[i].length};
	}
}

static Label
element_label(JsonbContainer *array, int n)
{
	return parse_label(getIthJsonbValueFromContainer(array, n));
}

static void
parse_targets(const Rules *rules, State *state, const JsonbValue *targets, MemoryContext context)
{
	int count;

	if (!is_container(targets, JB_FARRAY))
		refuse("the next states of a state must be an array", &state->label);

	count = (int) JsonContainerSize(targets->val.binary.data);
	state->targets = MemoryContextAlloc(context, count * sizeof(int));
	for (int i = 0; i < count; i++)
		state->targets[i] = (int) (rules_find(rules, element_label(targets->val.binary.data, i)) - rules->states);
	qsort(state->targets, count, sizeof(int), compare_indexes);
	state->ntargets = (int) qunique(state->targets, count, sizeof(int), compare_indexes);
}

/* Reads the states and their edges into the given context.  Any state is initial until rules_limit_initial(). */
void
rules_parse_transitions(Rules *rules, const JsonbValue *transitions, MemoryContext context)
{
	if (!is_container(transitions, JB_FOBJECT))
		refuse("transitions must be a JSON object", NULL);
	parse_states(rules, transitions->val.binary.data, context);

	rules->any_initial = true;
	for (int i = 0; i < rules->nstates; i++)
	{
		JsonbValue *targets = member(transitions->val.binary.data, rules->states[i].label.data);

		CHECK_FOR_INTERRUPTS();
		rules->states[i].initial = true;
		if (targets != NULL)
			parse_targets(rules, &rules->states[i], targets, context);
	}
}

void
rules_limit_initial(Rules *rules, const Label *labels, int count)
{
	rules->any_initial = false;
	for (int i = 0; i < rules->nstates; i++)
		rules->states[i].initial = false;
	for (int i = 0; i < count; i++)
	{
		const State *state = rules_find(rules, labels[i]);

		if (state == NULL)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid state machine: an initial state is not declared in transitions"),
					errdetail("The state is %s.", state_quoted(labels[i])),
					errhint("Pass declared states as initial.  If initial is NULL, the stored initial states apply."));
		rules->states[state - rules->states].initial = true;
	}
}

/* Reads a trigger's argument.  It trusts nothing, since a table's owner can write a trigger by hand. */
void
rules_parse(Rules *rules, const char *json, MemoryContext context)
{
	Jsonb *source = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(json)));
	JsonbValue *initial;
	JsonbValue *action;

	rules_parse_transitions(rules, JB_ROOT_IS_OBJECT(source) ? member(&source->root, "transitions") : NULL, context);
	initial = member(&source->root, "initial");
	if (is_container(initial, JB_FARRAY))
	{
		int count = (int) JsonContainerSize(initial->val.binary.data);
		Label *labels = palloc(count * sizeof(Label));

		for (int i = 0; i < count; i++)
			labels[i] = element_label(initial->val.binary.data, i);
		rules_limit_initial(rules, labels, count);
	}
	rules->allow_repeats = parse_flag(&source->root, "allow_repeats");
	rules->history = parse_flag(&source->root, "history");
	action = member(&source->root, "action");
	rules->is_log_mode = action != NULL && action->type == jbvString &&
						 guard_parse_action(pnstrdup(action->val.string.val, action->val.string.len));
}

static void
append_item(StringInfo json, const State *state)
{
	char last = json->data[json->len - 1];

	if (last != '[' && last != '{')
		appendStringInfoString(json, ", ");
	escape_json(json, state->label.data);
}

/* Rules that mean the same give the same text. */
char *
rules_to_json(const Rules *rules)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfoString(&json, "{\"transitions\": {");
	for (int i = 0; i < rules->nstates; i++)
	{
		append_item(&json, &rules->states[i]);
		appendStringInfoString(&json, ": [");
		for (int t = 0; t < rules->states[i].ntargets; t++)
			append_item(&json, &rules->states[rules->states[i].targets[t]]);
		appendStringInfoChar(&json, ']');
	}

	appendStringInfo(&json, "}, \"initial\": %s", rules->any_initial ? "null" : "[");
	for (int i = 0; !rules->any_initial && i < rules->nstates; i++)
		if (rules->states[i].initial)
			append_item(&json, &rules->states[i]);
	appendStringInfo(&json,
					 "%s, \"allow_repeats\": %s, \"history\": %s%s}",
					 rules->any_initial ? "" : "]",
					 rules->allow_repeats ? "true" : "false",
					 rules->history ? "true" : "false",
					 rules->is_log_mode ? ", \"action\": \"log\"" : "");
	return json.data;
}
