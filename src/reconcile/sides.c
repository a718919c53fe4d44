/*-------------------------------------------------------------------------
 *
 * sides.c
 *	  Reads our records and their statement, with the caller's privileges.
 *
 * Pairing must not depend on the period, so a report needs the whole group of each
 * line that it may show.  We read the period's lines first, and then ask for the
 * other lines with their keys, which an index can find.  The keys are passed as an
 * array, because a join could be planned as a nested loop over a period that the
 * statistics do not know yet.  If the period holds a large share of all lines, we
 * stop collecting keys and read everything, which is then cheaper.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rel.h"

#include "call/args.h"
#include "reconcile/lines.h"
#include "reconcile/scan.h"
#include "reconcile/words.h"
#include "util/compat.h"

/* Looking a key up costs about as much as reading this many lines. */
#define LINES_PER_LOOKUP 16
#define MAX_KEYS_BYTES (MaxAllocSize / 4)

/* The query of a side returns the fields, and then the time. */
#define COLUMN_AT NFIELDS

static const struct
{
	const char *name;
	Oid type;
	bool required;
} columns[] = {
	[FIELD_REFERENCE] = {"reference", TEXTOID, true},
	[FIELD_AMOUNT] = {"amount", NUMERICOID, true},
	[FIELD_ID] = {"id", TEXTOID, false},
	[FIELD_CURRENCY] = {"currency", TEXTOID, false},
	[FIELD_STATUS] = {"status", TEXTOID, false},
	[FIELD_BATCH] = {"batch", TEXTOID, false},
	[FIELD_FEE] = {"fee", NUMERICOID, false},
	[FIELD_DETAIL] = {"detail", TEXTOID, false},
	[COLUMN_AT] = {"at", TIMESTAMPTZOID, true},
};

/* In these conditions, $1 and $2 are the ends of a span of time, and $3 has the keys. */
#define EARLIER "at OPERATOR(pg_catalog.<) $1"
#define LATER "at OPERATOR(pg_catalog.>=) $2"
#define INSIDE "NOT (" EARLIER " OR " LATER ") OR at IS NULL"
#define OUTSIDE "(" EARLIER " OR " LATER ")"
#define HAS_KEY(column) column "::pg_catalog.text OPERATOR(pg_catalog.=) ANY ($3)"
#define LAST_ONE " AND pg_catalog.isfinite(at) ORDER BY at DESC LIMIT 1"

/* What a query's lines are read for. */
typedef enum Purpose
{
	FOR_KEYS,			/* pair them, and collect their keys */
	FOR_PAIRS,			/* pair them */
	FOR_TIMES,			/* only see how far their side goes */
	FOR_MANUAL_MATCHES, /* store them with their manual match, and collect their keys */
} Purpose;

typedef struct Reader
{
	DestReceiver receiver; /* must be first */
	const Period *period;
	char *queries[2];
	bool compares_status; /* both sides have the column */
	ManualMatches *matches;
	Spool *spool;
	GroupUser use_keyless;
	void *arg;
	MemoryContext per_line;

	Side side;
	Purpose purpose;

	ArrayBuildState *keys;
	double keys_allowed;
	Size keys_bytes;

	/* The times of their last line before the period, and of their last one; DT_NOBEGIN if there is none. */
	TimestampTz last_before;
	TimestampTz last;
} Reader;

const char *
field_name(Field field)
{
	return columns[field].name;
}

/* A cast from text would guess at "1.234" or "01/02/2026", and one from real keeps only six digits. */
static bool
is_safe_cast(Oid source, Oid target)
{
	if (target == NUMERICOID)
		return TypeCategory(source) == TYPCATEGORY_NUMERIC && source != FLOAT4OID;
	if (target == TIMESTAMPTZOID)
		return source == TIMESTAMPTZOID || source == TIMESTAMPOID || source == DATEOID;
	return true;
}

static bool
has_column(Relation rel, const char *name)
{
	return get_attnum(RelationGetRelid(rel), name) > 0;
}

static char *
format_cast(const char *expression, Oid type)
{
	return psprintf("%s::%s", expression, format_type_be_qualified(type));
}

/* Returns SQL for the column as the given type, or for NULL if an optional column is absent. */
char *
format_column(Relation rel, const char *name, Oid type, bool required)
{
	const char *relation_name = RelationGetRelationName(rel);
	AttrNumber attnum = get_attnum(RelationGetRelid(rel), name);
	Oid actual_type;

	if (attnum <= 0 && required)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("relation \"%s\" has no column \"%s\"", relation_name, name),
				errhint("Pass a view that has a column named \"%s\".", name),
				errtablecolname(rel, name));
	if (attnum <= 0)
		return format_cast("NULL", type);

	actual_type = getBaseType(get_atttype(RelationGetRelid(rel), attnum));
	if (!is_safe_cast(actual_type, type))
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of relation \"%s\" cannot be of type %s",
					   name,
					   relation_name,
					   format_type_be(actual_type)),
				errhint("Pass a view that casts the column to %s.", format_type_be(type)),
				errtablecolname(rel, name));
	return format_cast(name, type);
}

char *
format_relation(Relation rel)
{
	return quote_qualified_identifier(get_namespace_name(RelationGetNamespace(rel)),
									  RelationGetRelationName(rel));
}

/* The currency is read only if both sides have it, and the batch only from ours. */
static char *
build_side_query(Side side, Relation rel, Relation other)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i <= COLUMN_AT; i++)
	{
		const char *name = columns[i].name;
		bool is_read = i != FIELD_BATCH || side == OURS;

		if (i == FIELD_CURRENCY)
			is_read = has_column(other, name);
		appendStringInfo(&sql,
						 "%s %s AS c%d",
						 i == 0 ? "SELECT" : ",",
						 is_read ? format_column(rel, name, columns[i].type, columns[i].required) :
								   format_cast("NULL", columns[i].type),
						 i);
	}
	appendStringInfo(&sql, " FROM %s", format_relation(rel));
	return sql.data;
}

static double
estimate_lines(const char *query)
{
	CachedPlan *plan = SPI_plan_get_cached_plan(SPI_prepare(query, 0, NULL));
	double lines = linitial_node(PlannedStmt, plan->stmt_list)->planTree->plan_rows;

	ReleaseCachedPlan(plan, NULL);
	return lines;
}

/* Packs a detoasted value, or a null pointer, for each field. */
Line *
make_line(Side side, NullableDatum at, struct varlena *const *values)
{
	Line head = {.side = side, .dated = !at.isnull, .at = at.isnull ? DT_NOEND : DatumGetTimestampTz(at.value)};
	Size size = sizeof(Line);
	Line *line;

	for (Field field = 0; field < NFIELDS; field++)
	{
		if (values[field] == NULL)
			continue;
		check_size(VARSIZE_ANY_EXHDR(values[field]), MAX_BODY_BYTES, columns[field].name);
		head.offsets[field] = size;
		size += INTALIGN(VARHDRSZ + VARSIZE_ANY_EXHDR(values[field]));
	}
	head.size = MAXALIGN(size);

	line = palloc0(head.size);
	*line = head;
	for (Field field = 0; field < NFIELDS; field++)
	{
		if (values[field] == NULL)
			continue;
		SET_VARSIZE(line_field(line, field), VARHDRSZ + VARSIZE_ANY_EXHDR(values[field]));
		memcpy(VARDATA(line_field(line, field)), VARDATA_ANY(values[field]), VARSIZE_ANY_EXHDR(values[field]));
	}
	return line;
}

bool
is_blank(const struct varlena *value)
{
	for (Size i = 0; value != NULL && i < VARSIZE_ANY_EXHDR(value); i++)
		if (VARDATA_ANY(value)[i] != ' ')
			return false;
	return true;
}

static bool
too_many_keys(const Reader *reader)
{
	return reader->keys->nelems > reader->keys_allowed || reader->keys_bytes > MAX_KEYS_BYTES;
}

static void
add_line(Reader *reader, Line *line)
{
	struct varlena *key = line_key(line);

	if (reader->purpose == FOR_MANUAL_MATCHES)
		store_manual_line(reader->matches, line);
	if (is_blank(key))
	{
		if (!line->manual)
			reader->use_keyless(&line, 1, reader->arg);
		return;
	}

	/* A manually matched line is spooled with the other lines that have its key. */
	if (reader->purpose != FOR_MANUAL_MATCHES)
		spool_add(reader->spool, line);
	if (reader->purpose != FOR_PAIRS && !too_many_keys(reader))
	{
		accumArrayResult(reader->keys, PointerGetDatum(key), false, TEXTOID, NULL);
		reader->keys_bytes += VARSIZE(key);
	}
}

/*
 * A status that only one side has is a difference if it denies that money moved.  Theirs must
 * say that it did.  Ours may be pending, since the statement is what resolves that.
 */
static bool
contradicts_booking(Side side, const struct varlena *status)
{
	const char *text;

	if (is_blank(status))
		return false;
	text = trim(text_to_cstring(status));
	return side == OURS ? is_failed_status(text) : !is_booked_status(text);
}

/* Converts the ASCII letters of a text, which may be NULL, in place. */
static void
convert_to_upper(struct varlena *value)
{
	char *data = value ? VARDATA(value) : NULL;

	for (Size i = 0; data != NULL && i < VARSIZE_ANY_EXHDR(value); i++)
		data[i] = (char) pg_ascii_toupper(data[i]);
}

static Line *
convert_row(const Reader *reader, TupleTableSlot *slot)
{
	struct varlena *values[NFIELDS];
	bool manual;
	Line *line;

	slot_getallattrs(slot);
	for (Field field = 0; field < NFIELDS; field++)
		values[field] = slot->tts_isnull[field] ? NULL : PG_DETOAST_DATUM_PACKED(slot->tts_values[field]);

	/* A line that is read only for its key's sake is outside the report, and needs no match. */
	manual = reader->matches != NULL &&
			 lookup_manual_match(reader->matches, reader->side, values[FIELD_ID], reader->purpose == FOR_KEYS);
	if (manual || is_blank(values[FIELD_BATCH]))
		values[FIELD_BATCH] = NULL;

	if (!reader->compares_status && !contradicts_booking(reader->side, values[FIELD_STATUS]))
		values[FIELD_STATUS] = NULL;

	line = make_line(reader->side, (NullableDatum){slot->tts_values[COLUMN_AT], slot->tts_isnull[COLUMN_AT]}, values);
	line->manual = manual;
	convert_to_upper(line_field(line, FIELD_CURRENCY));
	return line;
}

static bool
receive_line(TupleTableSlot *slot, DestReceiver *self)
{
	Reader *reader = (Reader *) self;
	MemoryContext caller = MemoryContextSwitchTo(reader->per_line);
	Line *line = convert_row(reader, slot);

	if (line->side == THEIRS && !TIMESTAMP_NOT_FINITE(line->at))
	{
		reader->last = Max(reader->last, line->at);
		if (line->at < reader->period->since)
			reader->last_before = Max(reader->last_before, line->at);
	}
	if (reader->purpose != FOR_TIMES)
		add_line(reader, line);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->per_line);
	return true;
}

/* The span is the period, which for our side starts early enough for the lines that are carried over. */
static void
read_lines(Reader *reader, Side side, Purpose purpose, const char *condition, NullableDatum keys)
{
	TimestampTz from = side == OURS ? reader->period->carry_from : reader->period->since;
	ParamListInfo params = makeParamList(3);
	SPIExecuteOptions options = {.params = params, .read_only = true, .dest = &reader->receiver};

	params->params[0] = (ParamExternData){TimestampTzGetDatum(from), false, PARAM_FLAG_CONST, TIMESTAMPTZOID};
	params->params[1] = (ParamExternData){TimestampTzGetDatum(reader->period->until), false, PARAM_FLAG_CONST, TIMESTAMPTZOID};
	params->params[2] = (ParamExternData){keys.value, keys.isnull, PARAM_FLAG_CONST, TEXTARRAYOID};

	reader->side = side;
	reader->purpose = purpose;
	if (SPI_execute_extended(psprintf("%s WHERE %s", reader->queries[side], condition), &options) < 0)
		elog(ERROR, "SPI_execute_extended failed");
}

/*
 * A line stays in transit until their side goes past its grace.  If they have lines
 * in this period, those are the first to do so for each line whose grace ended after
 * their last earlier one.  No earlier report may have been able to call such a line
 * missing, so this one carries it over too.
 */
static void
set_period_bounds(Period *period, const Reader *reader, bool active)
{
	bool stated = !period->complete_until.isnull;
	TimestampTz known = period->since;

	if (!stated && active && !TIMESTAMP_IS_NOBEGIN(reader->last_before))
		known = reader->last_before;
	period->carry_from = Min(period->since, shift_by_grace(period, known, timestamptz_mi_interval));
	period->reach = stated ? DatumGetTimestampTz(period->complete_until.value) : reader->last;
}

/* Reads every line of the manual matches that have a line in the period. */
static void
read_manual_lines(Reader *reader)
{
	for (Side side = OURS; side <= THEIRS; side++)
	{
		NullableDatum ids = get_needed_ids(reader->matches, side);

		if (!ids.isnull)
			read_lines(reader, side, FOR_MANUAL_MATCHES, HAS_KEY("id"), ids);
	}
}

/*
 * Spools every group that has a line in the period or carried into it, whole.  Other
 * groups may be there too, whole or not.  Lines with a blank key go to "use_keyless".
 */
Spool *
read_sides(Relation ours, Relation theirs, Period *period, ManualMatches *matches,
		   GroupUser use_keyless, void *arg)
{
	bool batched = has_column(ours, "batch");
	Reader reader = {
		.receiver = *None_Receiver,
		.period = period,
		.queries = {build_side_query(OURS, ours, theirs), build_side_query(THEIRS, theirs, ours)},
		.compares_status = has_column(ours, "status") && has_column(theirs, "status"),
		.matches = matches,
		.spool = spool_create(FIELD_REFERENCE),
		.use_keyless = use_keyless,
		.arg = arg,
		.last_before = DT_NOBEGIN,
		.last = DT_NOBEGIN,
	};
	bool active;
	bool read_all;

	SPI_connect();
	reader.receiver.receiveSlot = receive_line;
	reader.per_line = AllocSetContextCreate(CurrentMemoryContext, "idem line", ALLOCSET_DEFAULT_SIZES);
	reader.keys = initArrayResult(TEXTOID, CurrentMemoryContext, true);
	reader.keys_allowed = (estimate_lines(reader.queries[OURS]) + estimate_lines(reader.queries[THEIRS])) / LINES_PER_LOOKUP;

	read_lines(&reader, THEIRS, FOR_KEYS, INSIDE, NULL_VALUE);
	active = !TIMESTAMP_IS_NOBEGIN(reader.last);
	read_all = too_many_keys(&reader);
	if (read_all)
		read_lines(&reader, THEIRS, FOR_PAIRS, OUTSIDE, NULL_VALUE);
	else if (period->complete_until.isnull)
	{
		read_lines(&reader, THEIRS, FOR_TIMES, EARLIER LAST_ONE, NULL_VALUE);
		read_lines(&reader, THEIRS, FOR_TIMES, LATER LAST_ONE, NULL_VALUE);
	}
	set_period_bounds(period, &reader, active);

	read_lines(&reader, OURS, FOR_KEYS, read_all ? "true" : INSIDE, NULL_VALUE);
	if (matches != NULL)
		read_manual_lines(&reader);
	if (!too_many_keys(&reader))
	{
		NullableDatum keys = VALUE(makeArrayResult(reader.keys, CurrentMemoryContext));

		read_lines(&reader, THEIRS, FOR_PAIRS, OUTSIDE " AND " HAS_KEY("reference"), keys);
		read_lines(&reader,
				   OURS,
				   FOR_PAIRS,
				   batched ? OUTSIDE " AND (" HAS_KEY("reference") " OR " HAS_KEY("batch") ")" : OUTSIDE " AND " HAS_KEY("reference"),
				   keys);
	}
	else if (!read_all)
	{
		read_lines(&reader, THEIRS, FOR_PAIRS, OUTSIDE, NULL_VALUE);
		read_lines(&reader, OURS, FOR_PAIRS, OUTSIDE, NULL_VALUE);
	}
	SPI_finish();
	return reader.spool;
}
