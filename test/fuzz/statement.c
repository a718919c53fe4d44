/*-------------------------------------------------------------------------
 *
 * statement.c
 *	  A libFuzzer target for the CSV, camt.053 and MT940 parsers in src/reconcile.
 *
 * The parsers need a backend, so an SQL function starts the fuzzer.  An input's first byte
 * selects the arguments, and the rest is the file.  That is copied to a block of its exact
 * size, so that ASan detects a read past either end.  An input may raise a data exception,
 * and no other error.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "call/result.h"
#include "reconcile/csv_columns.h"
#include "util/compat.h"

#define check(condition) ((condition) ? (void) 0 : abort())

PG_MODULE_MAGIC;

typedef int (*FuzzTarget)(const uint8 *data, size_t size);
extern int LLVMFuzzerRunDriver(int *argc, char ***argv, FuzzTarget target);

static const char *const column_arguments[] = {
	"{}",
	"{\"at\": 1, \"amount\": 3, \"balance\": 4, \"id\": [2], \"last_month\": \"2026-01\"}",
	"{\"include\": {\"account\": \"*\"}, \"credit_sign\": \"-\", \"era\": \"reiwa\"}",
	"{\"exclude\": {\"2\": [\"\", \"x*\"]}, \"payments\": {\"reference\": \"total\"}, \"id\": 2}",
};

/* These two replace call/result.c, and check the rows instead of storing them. */
void
result_start_set(FunctionCallInfo fcinfo)
{
}

void
result_add_row_from(FunctionCallInfo fcinfo, const NullableDatum *columns, int ncolumns)
{
	static const int text_columns[] = {0, 2, 4, 6, 7};

	/* A period has six columns.  A line has an id, a time, an amount, and valid text. */
	if (ncolumns == 6)
		return;
	check(!columns[0].isnull && !columns[1].isnull && !columns[3].isnull);
	for (size_t i = 0; i < lengthof(text_columns); i++)
	{
		NullableDatum column = columns[text_columns[i]];
		const char *string = column.isnull ? "" : TextDatumGetCString(column.value);

		check(pg_verifymbstr(string, (int) strlen(string), true));
	}
}

static void
parse_statement(uint8 flags, char *text)
{
	Datum columns = DirectFunctionCall1(jsonb_in, CStringGetDatum(column_arguments[flags & 3]));
	Statement statement = {
		.text = text,
		.orders = (flags & 4) ? ORDER_DMY : ANY_ORDER,
		.marks = ANY_MARK,
		.debit_sign = (flags & 8) ? SIGN_PLUS : SIGN_UNSPECIFIED,
		.zone = session_timezone,
		.check_balances = (flags & 16) != 0,
		.returns_periods = (flags & 64) != 0,
	};

	parse_options(&statement.options, DatumGetJsonbP(columns));
	reject_unsupported_format(text, (int) strlen(text));
	start_result(&statement, NULL);
	if (!read_camt(&statement) && !read_csv(&statement) && !read_mt940(&statement))
		reject_layout(&statement);
}

static void
check_error(void)
{
	ErrorData *error = CopyErrorData();

	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION)
	{
		fprintf(stderr, "unexpected error: %s\n", error->message);
		abort();
	}
	FlushErrorState();
}

static int
run_input(const uint8 *data, size_t size)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	char *text;

	/* read_statement() verifies the encoding and converts line endings before it calls a parser. */
	if (size == 0 || memchr(data + 1, '\r', size - 1) != NULL ||
		!pg_verifymbstr((const char *) data + 1, (int) size - 1, true))
		return 0;
	text = strndup((const char *) data + 1, size - 1);

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(CurTransactionContext);
	PG_TRY();
	{
		parse_statement(data[0], text);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(CurTransactionContext);
		check_error();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	free(text);
	return 0;
}

PG_FUNCTION_INFO_V1(fuzz_statements);

/* Takes libFuzzer's options, separated by spaces.  libFuzzer exits the process when it is done. */
Datum
fuzz_statements(PG_FUNCTION_ARGS)
{
	char *options = text_to_cstring(PG_GETARG_TEXT_PP(0));
	char **argv = palloc0((strlen(options) + 2) * sizeof(char *));
	int argc = 0;

	argv[argc++] = "fuzz_statements";
	for (char *option = strtok(options, " "); option != NULL; option = strtok(NULL, " "))
		argv[argc++] = option;

	/* The script sets this to see a failed setup.  An input must be able to raise an error. */
	ExitOnAnyError = false;
	LLVMFuzzerRunDriver(&argc, &argv, run_input);
	PG_RETURN_VOID();
}
