/*-------------------------------------------------------------------------
 *
 * camt.c
 *	  Reads ISO 20022 camt.053.
 *
 * XMLTABLE lists the document's elements in order, and we pick values by their paths.
 * That suits every version of the format, whatever its namespace.  It is also linear,
 * whereas an XPath from each transaction up to its batch would pass all its siblings.
 *
 * Only a document type declaration can define an entity, or name a file.  camt.053 has
 * none, so a document with one is refused before the parser sees it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "reconcile/statement.h"
#include "util/compat.h"

#define ELEMENTS_QUERY \
	"SELECT * FROM XMLTABLE('/descendant::*' PASSING $1 COLUMNS" \
	" depth pg_catalog.int4 PATH 'count(ancestor::*)', name pg_catalog.text PATH 'local-name()'," \
	" value pg_catalog.text PATH 'string(self::*[not(*)])', currency pg_catalog.text PATH 'string(@Ccy)')"

#define MAX_DEPTH 32

/* The elements that we collect values for.  An entry is one booking on the account, of one or more transactions. */
typedef enum Part
{
	STATEMENT,
	BALANCE,
	ENTRY,
	DETAILS, /* one batch of an entry */
	TRANSACTION,
	NPARTS,
} Part;

/* Each part's path from the part that it is in. */
static const struct
{
	int parent;
	const char *path;
} parts[NPARTS] = {
	[STATEMENT] = {-1, "/BkToCstmrStmt/Stmt"},
	[BALANCE] = {STATEMENT, "/Bal"},
	[ENTRY] = {STATEMENT, "/Ntry"},
	[DETAILS] = {ENTRY, "/NtryDtls"},
	[TRANSACTION] = {DETAILS, "/TxDtls"},
};

typedef enum Fact
{
	ACCOUNT,
	KIND, /* of a balance, or the status of an entry */
	AMOUNT,
	DIRECTION,
	DATE,
	FEE,
	REFERENCE,
	BANK_REFERENCE,
	BATCH,
	MESSAGE,
	REMARK,
	START_DATE,
	END_DATE,
	DEBTOR,
	CREDITOR,
	REVERSAL,
	RETURN_CODE,
	RETURN_TEXT,
	NFACTS,
} Fact;

/* Where a part may have each fact.  An earlier path is preferred to a later one. */
static const struct
{
	Part part;
	Fact fact;
	const char *path;
} sources[] = {
	{STATEMENT, ACCOUNT, "/Acct/Id/IBAN"},
	{STATEMENT, ACCOUNT, "/Acct/Id/Othr/Id"},
	{STATEMENT, START_DATE, "/FrToDt/FrDtTm"},
	{STATEMENT, END_DATE, "/FrToDt/ToDtTm"},
	{BALANCE, DATE, "/Dt/Dt"},
	{BALANCE, DATE, "/Dt/DtTm"},
	{BALANCE, KIND, "/Tp/CdOrPrtry/Cd"},
	{BALANCE, AMOUNT, "/Amt"},
	{BALANCE, DIRECTION, "/CdtDbtInd"},
	{ENTRY, KIND, "/Sts"},
	{ENTRY, KIND, "/Sts/Cd"},
	{ENTRY, AMOUNT, "/Amt"},
	{ENTRY, DIRECTION, "/CdtDbtInd"},
	{ENTRY, DATE, "/BookgDt/DtTm"},
	{ENTRY, DATE, "/BookgDt/Dt"},
	{ENTRY, DATE, "/ValDt/DtTm"},
	{ENTRY, DATE, "/ValDt/Dt"},
	{ENTRY, FEE, "/Chrgs/TtlChrgsAndTaxAmt"},
	{ENTRY, FEE, "/Chrgs/Rcrd/Amt"},
	{ENTRY, FEE, "/Chrgs/Amt"},
	{ENTRY, BANK_REFERENCE, "/AcctSvcrRef"},
	{ENTRY, REMARK, "/AddtlNtryInf"},
	{ENTRY, REVERSAL, "/RvslInd"},
	{DETAILS, BATCH, "/Btch/PmtInfId"},
	{DETAILS, BATCH, "/Btch/MsgId"},
	{TRANSACTION, AMOUNT, "/Amt"},
	{TRANSACTION, AMOUNT, "/AmtDtls/TxAmt/Amt"},
	{TRANSACTION, AMOUNT, "/AmtDtls/CntrValAmt/Amt"},
	{TRANSACTION, AMOUNT, "/AmtDtls/InstdAmt/Amt"},
	{TRANSACTION, DIRECTION, "/CdtDbtInd"},
	{TRANSACTION, FEE, "/Chrgs/TtlChrgsAndTaxAmt"},
	{TRANSACTION, FEE, "/Chrgs/Rcrd/Amt"},
	{TRANSACTION, FEE, "/Chrgs/Amt"},
	{TRANSACTION, REFERENCE, "/Refs/EndToEndId"},
	{TRANSACTION, REFERENCE, "/RmtInf/Strd/CdtrRefInf/Ref"},
	{TRANSACTION, BANK_REFERENCE, "/Refs/AcctSvcrRef"},
	{TRANSACTION, BANK_REFERENCE, "/Refs/TxId"},
	{TRANSACTION, BATCH, "/Refs/PmtInfId"},
	{TRANSACTION, MESSAGE, "/RmtInf/Ustrd"},
	{TRANSACTION, REMARK, "/RmtInf/Strd/CdtrRefInf/Ref"},
	{TRANSACTION, REMARK, "/AddtlTxInf"},
	{TRANSACTION, DEBTOR, "/RltdPties/Dbtr/Nm"},
	{TRANSACTION, DEBTOR, "/RltdPties/Dbtr/Pty/Nm"},
	{TRANSACTION, CREDITOR, "/RltdPties/Cdtr/Nm"},
	{TRANSACTION, CREDITOR, "/RltdPties/Cdtr/Pty/Nm"},
	{TRANSACTION, RETURN_CODE, "/RtrInf/Rsn/Cd"},
	{TRANSACTION, RETURN_CODE, "/RtrInf/Rsn/Prtry"},
	{TRANSACTION, RETURN_TEXT, "/RtrInf/AddtlInf"},
};

/* What a part had.  A fact that is repeated, such as a fee or a line of a message, has several values. */
typedef struct Values
{
	List *facts[NFACTS];
	int sources[NFACTS];
	const char *currency; /* of the amount */
} Values;

typedef struct Camt
{
	DestReceiver receiver; /* must be first */
	Statement *statement;
	MemoryContext per_element;
	MemoryContext per_entry; /* and per balance */
	MemoryContext per_statement;

	/* The path of the current element, and its length at each depth.  It leaves the root out. */
	StringInfoData path;
	int lengths[MAX_DEPTH];

	int part; /* the innermost that is open, or -1 */
	int depths[NPARTS];
	Values values[NPARTS];
	List *transactions;
	Balances balances;
	bool closed; /* the closing balance is a final one */
	const char *currency;
	int opening_day; /* Julian days; 0 if unknown */
	int closing_day;
	DayRange entry_days;
	int nstatements;
	int nentries;
} Camt;

static char *
first(const Values *values, Fact fact)
{
	return values->facts[fact] ? linitial(values->facts[fact]) : NULL;
}

static const char *
either(const char *a, const char *b)
{
	return a != NULL ? a : b;
}

static bool
is(const Values *values, Fact fact, const char *code)
{
	return values->facts[fact] != NIL && strcmp(first(values, fact), code) == 0;
}

/* All values of some lists, with spaces between them, or NULL. */
static char *
join_values(const List *a, const List *b)
{
	StringInfoData joined;
	ListCell *lc;

	initStringInfo(&joined);
	foreach(lc, list_concat_copy(a, b))
		appendStringInfo(&joined, "%s%s", joined.len > 0 ? " " : "", (char *) lfirst(lc));
	return joined.len > 0 ? joined.data : NULL;
}

static void __attribute__((noreturn))
reject_part(const Camt *camt, const char *cause, const char *value)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_EXCEPTION),
			camt->part == BALANCE ? errmsg("a balance of the statement %s", cause) : errmsg("entry %d of the statement %s", camt->nentries, cause),
			value ? errdetail("The value is %s.", excerpt(value)) : 0,
			errhint("Get the camt.053 file again from the bank."));
}

static Numeric
read_amount(const Camt *camt, const char *text, const char *direction)
{
	WrittenAmount amount;

	if (text == NULL || strchr(text, ',') != NULL || !scan_amount(text, &amount) || (amount.marks & MARK_DOT) == 0 || amount.sign < 0)
		reject_part(camt, "has no valid amount", text);
	if (direction == NULL || (strcmp(direction, "DBIT") != 0 && strcmp(direction, "CRDT") != 0))
		reject_part(camt, "has neither DBIT nor CRDT in CdtDbtInd", direction);
	amount.sign = strcmp(direction, "DBIT") == 0 ? -1 : 1;
	return amount_value(&amount, MARK_DOT);
}

static Numeric
read_fee(const Camt *camt, const Values *values)
{
	Numeric fee = NULL;
	ListCell *lc;

	foreach(lc, values->facts[FEE])
		add_to_sum(&fee, read_amount(camt, lfirst(lc), "CRDT"), CurrentMemoryContext);
	return fee;
}

/* Parses an ISO 8601 date or timestamp.  text may be NULL. */
static bool
scan_iso_date(const char *text, WrittenDate *date)
{
	return text != NULL && scan_date(text, &(Calendar){0}, date) && date->self_describing &&
		   date->orders == ORDER_YMD && !date->lacks_year;
}

static const char *
get_account(const Camt *camt)
{
	return first(&camt->values[STATEMENT], ACCOUNT);
}

/* A statement of several pages has interim balances where a page ends. */
static void
finish_balance(Camt *camt)
{
	const Values *values = &camt->values[BALANCE];
	bool interim = is(values, KIND, "ITBD");
	Numeric *balance = NULL;
	WrittenDate date;
	int day = scan_iso_date(first(values, DATE), &date) ? date.days[ORDER_YMD] : 0;

	if (is(values, KIND, "OPBD") || ((is(values, KIND, "PRCD") || interim) && camt->balances.opening == NULL))
		balance = &camt->balances.opening;
	else if (is(values, KIND, "CLBD") || (interim && !camt->closed))
		balance = &camt->balances.closing;
	if (balance == NULL)
		return;

	camt->closed |= is(values, KIND, "CLBD");
	store_amount(balance,
				 read_amount(camt, first(values, AMOUNT), first(values, DIRECTION)),
				 camt->per_statement);
	camt->currency = MemoryContextStrdup(camt->per_statement, values->currency);

	/* PRCD is the closing balance of the day before the period. */
	if (balance == &camt->balances.opening)
		camt->opening_day = day + (day != 0 && is(values, KIND, "PRCD"));
	else
		camt->closing_day = day;
}

/* The period is FrToDt, or else the dates of the balances, or else those of the entries. */
static void
finish_statement(Camt *camt)
{
	const Values *values = &camt->values[STATEMENT];
	StatementPeriod period = {
		.account = get_account(camt),
		.currency = camt->currency,
		.opening_balance = camt->balances.opening,
		.closing_balance = camt->balances.closing,
	};
	int first_day = camt->opening_day ? camt->opening_day : camt->entry_days.first;
	int last_day = camt->closing_day ? camt->closing_day : camt->entry_days.last;
	WrittenDate date;

	if (!select_account(camt->statement, period.account))
		return;
	check_balances(camt->statement,
				   &camt->balances,
				   psprintf("in statement %d of the file", camt->nstatements));

	if (scan_iso_date(first(values, START_DATE), &date))
		first_day = date.days[ORDER_YMD];

	/* An end at midnight is exclusive, unless the closing balance is dated that day. */
	if (scan_iso_date(first(values, END_DATE), &date))
		last_day = date.days[ORDER_YMD] - (date.time == 0 && last_day < date.days[ORDER_YMD]);
	extend_day_range(&period.days, last_day ? Min(first_day, last_day) : first_day);
	extend_day_range(&period.days, last_day);
	add_period(camt->statement, &period);
}

/* Returns the text of a transaction, its counterparty and its return reason, or NULL. */
static const char *
format_detail(const Camt *camt, const Values *values, const char *text)
{
	const Values *entry = &camt->values[ENTRY];
	const char *reason = join_values(values->facts[RETURN_CODE], values->facts[RETURN_TEXT]);
	bool is_return = reason != NULL || is(entry, REVERSAL, "true") || is(entry, REVERSAL, "1");
	bool is_debit = is(values->facts[DIRECTION] ? values : entry, DIRECTION, "DBIT");

	/* In a return, the parties keep their roles in the original payment. */
	const char *counterparty = first(values, is_debit != is_return ? CREDITOR : DEBTOR);

	if (counterparty == NULL && is_return)
		counterparty = first(values, is_debit ? CREDITOR : DEBTOR);
	return join_details(join_details(text, counterparty),
						reason ? psprintf("return reason: %s", reason) : NULL);
}

/* Adds the line of a transaction.  What that lacks comes from its entry's line. */
static void
add_transaction(Camt *camt, Booking booking, const Values *values)
{
	const char *message = join_values(values->facts[MESSAGE], NIL);
	const char *text = either(join_values(values->facts[MESSAGE], values->facts[REMARK]), booking.detail);

	booking.batch = either(first(values, BATCH), booking.batch);
	booking.reference = either(first(values, REFERENCE), either(booking.reference, message));
	booking.fee = values->facts[FEE] ? read_fee(camt, values) : booking.fee;
	booking.detail = format_detail(camt, values, text);

	/* The text tells bookings apart only where the bank does not. */
	booking.bank_reference = either(join_values(camt->values[ENTRY].facts[BANK_REFERENCE], values->facts[BANK_REFERENCE]), text);
	add_booking(camt->statement, &booking);
}

/* Adds a line for the charges that were deducted from a batch entry. */
static void
add_charges(Camt *camt, Booking booking, Numeric charges)
{
	const char *bank_reference = first(&camt->values[ENTRY], BANK_REFERENCE);

	booking.amount = negate_amount(charges);
	booking.fee = NULL;
	booking.batch = first(&camt->values[DETAILS], BATCH);
	booking.detail = join_details("charges of a batch entry", booking.detail);
	booking.bank_reference = psprintf("%s/Chrgs", either(bank_reference, ""));
	add_booking(camt->statement, &booking);
}

/* Adds a line for each transaction, and one for deducted charges.  They add up to the entry. */
static void
split_entry(Camt *camt, const Booking *entry)
{
	Numeric sum = NULL;
	Numeric fees = NULL;
	List *bookings = NIL;
	ListCell *booking_cell;
	ListCell *lc;

	foreach(lc, camt->transactions)
	{
		const Values *values = lfirst(lc);
		const char *direction = either(first(values, DIRECTION), first(&camt->values[ENTRY], DIRECTION));
		Booking *booking = palloc(sizeof(Booking));

		*booking = *entry;
		booking->amount = read_amount(camt, first(values, AMOUNT), direction);
		booking->fee = NULL;
		bookings = lappend(bookings, booking);
		add_to_sum(&sum, booking->amount, CurrentMemoryContext);
		if (values->facts[FEE] != NIL)
			add_to_sum(&fees, read_fee(camt, values), CurrentMemoryContext);
	}

	forboth(booking_cell, bookings, lc, camt->transactions)
	{
		Booking *booking = lfirst(booking_cell);

		/* Charges that were not deducted, and that no transaction lists, go on the first line. */
		if (booking == linitial(bookings) && fees == NULL && same_amount(sum, entry->amount))
			booking->fee = entry->fee;
		add_transaction(camt, *booking, lfirst(lc));
	}

	fees = entry->fee ? entry->fee : fees;
	if (same_amount(sum, entry->amount))
		return;
	if (fees != NULL && same_amount(numeric_sub_safe(sum, fees, NULL), entry->amount))
		add_charges(camt, *entry, fees);
	else if (camt->statement->check_balances)
		ereport(ERROR,
				errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the transactions do not add up in entry %d of the statement", camt->nentries),
				errdetail("The transactions add up to %s, and the amount of the entry is %s.", show_amount(sum), show_amount(entry->amount)),
				errhint(INCOMPLETE_FILE_HINT));
}

static void
finish_entry(Camt *camt)
{
	const Values *values = &camt->values[ENTRY];
	Booking entry = {.order = ORDER_YMD, .account = get_account(camt), .currency = values->currency};
	bool splits = list_length(camt->transactions) > 1;
	ListCell *lc;

	/* These are not booked.  They come again, perhaps with another date, if they ever are. */
	if (is(values, KIND, "PDNG") || is(values, KIND, "INFO") || is(values, KIND, "FUTR"))
		return;
	if (!select_account(camt->statement, entry.account))
		return;

	if (!scan_iso_date(first(values, DATE), &entry.date))
		reject_part(camt, "has no valid date", first(values, DATE));
	extend_day_range(&camt->entry_days, entry.date.days[ORDER_YMD]);
	entry.amount = read_amount(camt, first(values, AMOUNT), first(values, DIRECTION));
	entry.fee = read_fee(camt, values);
	entry.detail = join_values(values->facts[REMARK], NIL);
	add_to_sum(&camt->balances.sum, entry.amount, camt->per_statement);

	foreach(lc, camt->transactions)
		splits &= first(lfirst(lc), AMOUNT) != NULL;
	if (splits)
		split_entry(camt, &entry);
	else
	{
		/* A batch that stays one line goes by the batch's name. */
		entry.reference = entry.batch = first(camt->transactions ? linitial(camt->transactions) : &camt->values[DETAILS], BATCH);
		add_transaction(camt, entry, list_length(camt->transactions) == 1 ? linitial(camt->transactions) : &(Values){0});
	}
}

static void
finish_transaction(Camt *camt)
{
	Values *values = palloc(sizeof(Values));

	*values = camt->values[TRANSACTION];
	if (values->facts[BATCH] == NIL)
		values->facts[BATCH] = camt->values[DETAILS].facts[BATCH];
	camt->transactions = lappend(camt->transactions, values);
}

/* Finishes the open parts that an element at this depth is not in. */
static void
close_parts(Camt *camt, int depth)
{
	for (; camt->part >= 0 && camt->depths[camt->part] >= depth; camt->part = parts[camt->part].parent)
	{
		MemoryContext caller = MemoryContextSwitchTo(camt->per_entry);

		if (camt->part == TRANSACTION)
			finish_transaction(camt);
		else if (camt->part == ENTRY)
			finish_entry(camt);
		else if (camt->part == BALANCE)
			finish_balance(camt);
		else if (camt->part == STATEMENT)
			finish_statement(camt);
		MemoryContextSwitchTo(caller);
	}
}

static void
open_part(Camt *camt, Part part, int depth)
{
	camt->part = part;
	camt->depths[part] = depth;
	camt->values[part] = (Values){0};

	if (part == STATEMENT)
	{
		MemoryContextReset(camt->per_statement);
		camt->balances = (Balances){0};
		camt->closed = false;
		camt->currency = NULL;
		camt->opening_day = camt->closing_day = 0;
		camt->entry_days = (DayRange){0};
		camt->nstatements++;
	}
	if (part == STATEMENT || part == BALANCE || part == ENTRY)
	{
		MemoryContextReset(camt->per_entry);
		camt->values[DETAILS] = (Values){0};
		camt->transactions = NIL;
		camt->nentries += part == ENTRY;
	}
}

/* Keeps an element's value if the open part has a use for it.  Money within an entry counts only in its currency. */
static void
keep_value(Camt *camt, const char *path, const char *value, const char *currency)
{
	Values *values = &camt->values[camt->part];
	const char *booked = camt->part >= ENTRY ? camt->values[ENTRY].currency : NULL;
	MemoryContext caller;

	if (*value == '\0' || strcmp(value, "NOTPROVIDED") == 0 || (booked != NULL && *currency != '\0' && strcmp(currency, booked) != 0))
		return;

	caller = MemoryContextSwitchTo(camt->part == STATEMENT ? camt->per_statement : camt->per_entry);
	for (int i = 0; i < (int) lengthof(sources); i++)
	{
		Fact fact = sources[i].fact;

		if ((int) sources[i].part != camt->part || strcmp(sources[i].path, path) != 0)
			continue;
		if (values->facts[fact] == NIL || i < values->sources[fact])
		{
			values->facts[fact] = NIL;
			values->sources[fact] = i;
		}
		if (i == values->sources[fact])
			values->facts[fact] = lappend(values->facts[fact], pstrdup(value));
		if (fact == AMOUNT)
			values->currency = pstrdup(currency);
	}
	MemoryContextSwitchTo(caller);
}

static char *
text_column(const TupleTableSlot *slot, int n)
{
	return slot->tts_isnull[n] ? "" : trim(TextDatumGetCString(slot->tts_values[n]));
}

static void
read_element(Camt *camt, int depth, const TupleTableSlot *slot)
{
	const char *path;

	close_parts(camt, depth);
	camt->path.len = camt->lengths[depth - 1];
	appendStringInfo(&camt->path, "/%s", text_column(slot, 1));
	camt->lengths[depth] = camt->path.len;

	/* Outside a statement only the last two steps count, because banks wrap documents in envelopes. */
	path = camt->path.data + camt->lengths[camt->part >= 0 ? camt->depths[camt->part] : Max(depth - 2, 0)];
	for (Part part = 0; part < NPARTS; part++)
	{
		if (parts[part].parent == camt->part && strcmp(parts[part].path, path) == 0)
		{
			open_part(camt, part, depth);
			return;
		}
	}
	if (camt->part >= 0)
		keep_value(camt, path, text_column(slot, 2), text_column(slot, 3));
}

static bool
receive_element(TupleTableSlot *slot, DestReceiver *self)
{
	Camt *camt = (Camt *) self;
	MemoryContext caller = MemoryContextSwitchTo(camt->per_element);
	int depth;

	slot_getallattrs(slot);
	depth = DatumGetInt32(slot->tts_values[0]);
	if (depth > 0 && depth < MAX_DEPTH)
		read_element(camt, depth, slot);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(camt->per_element);
	return true;
}

/*
 * The text is decoded already, so its declaration must not make the parser decode it
 * again.  That could also bring out a document type that we did not see.
 */
static text *
make_document(const char *whole, char *start)
{
	const char *end = strncmp(start, "<?xml", strlen("<?xml")) == 0 ? strstr(start, "?>") : NULL;

	if (strstr(start, "<!DOCTYPE") != NULL)
		ereport(ERROR,
				errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the statement has a document type declaration"),
				errhint("camt.053 has no DOCTYPE and no entities. Get the file again from the bank."));
	if (end != NULL)
		memset(start, ' ', end + strlen("?>") - start);
	return cstring_to_text(whole);
}

static void
explain_xml_error(void *arg)
{
	if (geterrcode() == ERRCODE_INVALID_XML_DOCUMENT)
		errhint("The file may be truncated. In a database that is not UTF8, it must be ASCII.");
}

bool
read_camt(Statement *statement)
{
	char *start = unconstify(char *, skip_spaces(statement->text));
	Camt camt = {.receiver = *None_Receiver, .statement = statement, .part = -1};
	ParamListInfo params = makeParamList(1);
	SPIExecuteOptions options = {.params = params, .read_only = true, .dest = &camt.receiver};
	ErrorContextCallback hint = {error_context_stack, explain_xml_error, NULL};

	if (start[0] != '<' || (start[1] != '?' && start[1] != '!' && strstr(start, "</") == NULL))
		return false;
	params->params[0] = (ParamExternData){PointerGetDatum(make_document(statement->text, start)), false, 0, XMLOID};

	camt.receiver.receiveSlot = receive_element;
	camt.per_element = AllocSetContextCreate(CurrentMemoryContext, "idem camt element", ALLOCSET_DEFAULT_SIZES);
	camt.per_entry = AllocSetContextCreate(CurrentMemoryContext, "idem camt entry", ALLOCSET_DEFAULT_SIZES);
	camt.per_statement = AllocSetContextCreate(CurrentMemoryContext, "idem camt statement", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&camt.path);

	SPI_connect();
	error_context_stack = &hint;
	if (SPI_execute_extended(ELEMENTS_QUERY, &options) < 0)
		elog(ERROR, "SPI_execute_extended failed");
	error_context_stack = hint.previous;
	SPI_finish();
	close_parts(&camt, 0);

	if (camt.nstatements == 0 && strstr(start, "BkToCstmrAcctRpt") != NULL)
		reject_format(ERRCODE_DATA_EXCEPTION, "a camt.052 account report", NULL);
	if (camt.nstatements == 0 && strstr(start, "BkToCstmrDbtCdtNtfctn") != NULL)
		reject_format(ERRCODE_DATA_EXCEPTION, "a camt.054 notification", NULL);
	if (camt.nstatements == 0)
		ereport(ERROR,
				errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the statement is XML, but not camt.053"),
				errdetail("The document has no element Stmt in BkToCstmrStmt."),
				errhint("Get the bank's statement as camt.053, MT940 or CSV."));
	check_account_selection(statement);
	return true;
}
