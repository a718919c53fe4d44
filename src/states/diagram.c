/*-------------------------------------------------------------------------
 *
 * diagram.c
 *	  Draws a state machine in Mermaid.
 *
 * A state whose name Mermaid could read as syntax gets an identifier from us, and
 * its name becomes a caption, with entity codes for the punctuation.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/formatting.h"

#include "call/function.h"
#include "states/state.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyz"

static const char *const keywords[] = {
	"accdescr", "acctitle", "as", "class", "classdef", "click", "default", "end", "hide", "href", "note", "root",
	"root_end", "root_start", "scale", "state", "statediagram", "style"};

/* Mermaid takes "direction LR" for a command anywhere, even within quotes or across lines. */
static bool
mentions_direction(const State *state)
{
	return strstr(asc_tolower(state->label.data, state->label.length), "direction") != NULL;
}

static bool
is_identifier(const State *state)
{
	const char *name = asc_tolower(state->label.data, state->label.length);

	for (int i = 0; i < lengthof(keywords); i++)
		if (strcmp(name, keywords[i]) == 0)
			return false;
	return strspn(name, LETTERS) > 0 && name[strspn(name, LETTERS "0123456789_")] == '\0' &&
		   !mentions_direction(state);
}

static const char *
declare_state(StringInfo diagram, const State *state, int number)
{
	const char *plain = mentions_direction(state) ? "" : " ";

	if (is_identifier(state))
		return state->label.data;

	appendStringInfoString(diagram, "    state \"");
	for (const char *c = state->label.data; *c != '\0'; c++)
	{
		if (IS_HIGHBIT_SET(*c) || isalnum((unsigned char) *c) || strchr(plain, *c) != NULL)
			appendStringInfoChar(diagram, *c);
		else
			appendStringInfo(diagram, "#%d;", *c);
	}
	appendStringInfo(diagram, "\" as _%d\n", number);
	return psprintf("_%d", number);
}

IDEM_FUNCTION(state_diagram, 2)
{
	const Rules *rules = &machine_of_args(fcinfo)->rules;
	const char **names = palloc(rules->nstates * sizeof(char *));
	StringInfoData diagram;

	initStringInfo(&diagram);
	appendStringInfoString(&diagram, "stateDiagram-v2\n");
	for (int i = 0; i < rules->nstates; i++)
		names[i] = declare_state(&diagram, &rules->states[i], i + 1);

	for (int i = 0; !rules->any_initial && i < rules->nstates; i++)
		if (rules->states[i].initial)
			appendStringInfo(&diagram, "    [*] --> %s\n", names[i]);
	for (int i = 0; i < rules->nstates; i++)
	{
		const State *state = &rules->states[i];

		for (int t = 0; t < state->ntargets; t++)
			appendStringInfo(&diagram, "    %s --> %s\n", names[i], names[state->targets[t]]);
		if (state->ntargets == 0)
			appendStringInfo(&diagram, "    %s --> [*]\n", names[i]);
	}
	PG_RETURN_TEXT_P(cstring_to_text(diagram.data));
}
