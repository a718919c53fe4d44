/*-------------------------------------------------------------------------
 *
 * unsupported.c
 *	  Recognizes file formats that read_statement() does not read, to name them in an error.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "reconcile/statement.h"

#define SIGNATURE_BYTES 1024
#define ZENGIN_RECORD_BYTES 120

#define SPREADSHEET_HINT "Export the statement as CSV, camt.053 or MT940, or save the sheet as CSV."

/* hint may be NULL. */
void
reject_format(int sqlstate, const char *format, const char *hint)
{
	ereport(ERROR,
			errcode(sqlstate),
			errmsg("the statement is %s, which idem.read_statement() does not support", format),
			errhint("%s", hint ? hint : "Export the statement as CSV, camt.053 or MT940."));
}

static bool
starts_with(const char *text, const char *lowercase_prefix)
{
	return skip_word(&text, lowercase_prefix);
}

/* The file header is record 01, which ends with the version and a slash.  Record 02 follows it. */
static bool
is_bai2(const char *head)
{
	if (!starts_with(head, "01,") || starts_like_date(head + strlen("01,")))
		return false;
	for (const char *end = head; (end = strchr(end + 1, '/')) != NULL;)
		if (starts_with(end + 1 + strspn(end + 1, " \r\n"), "02,") && end[-2] == ',')
			return true;
	return false;
}

/* The header record has type 1, starts with numeric fields, and has no delimiters. */
static bool
is_zengin(const char *head)
{
	return head[0] == '1' && strspn(head, "0123456789") >= 14 &&
		   strcspn(head, ",;\t|\r\n") >= ZENGIN_RECORD_BYTES;
}

/* Raises an error if the undecoded file starts with the signature of an unsupported format. */
void
reject_unsupported_format(const char *bytes, int length)
{
	const char *head = pnstrdup(bytes, Min(length, SIGNATURE_BYTES));
	int not_text = ERRCODE_CHARACTER_NOT_IN_REPERTOIRE;
	bool is_markup;

	if (starts_with(head, "pk\x03\x04"))
		reject_format(not_text, "an XLSX or ODS spreadsheet, or a ZIP archive", SPREADSHEET_HINT);
	if (starts_with(head, "\xd0\xcf\x11\xe0"))
		reject_format(not_text, "an XLS spreadsheet", SPREADSHEET_HINT);
	if (starts_with(head, "%pdf-"))
		reject_format(not_text, "a PDF document", NULL);

	head += strspn(head, " \t\r\n");
	is_markup = head[0] == '<';
	if (starts_with(head, "ofxheader") || starts_with(head, "<ofx>") ||
		(is_markup && (strstr(head, "<?OFX") != NULL || strstr(head, "<OFX>") != NULL)))
		reject_format(ERRCODE_DATA_EXCEPTION, "an OFX file", NULL);
	if (is_markup && strstr(head, "schemas-microsoft-com:office") != NULL)
		reject_format(ERRCODE_DATA_EXCEPTION, "an Excel spreadsheet", SPREADSHEET_HINT);
	if (starts_with(head, "<html") || starts_with(head, "<!doctype html") || starts_with(head, "<table"))
		reject_format(ERRCODE_DATA_EXCEPTION, "an HTML page or spreadsheet", SPREADSHEET_HINT);
	if (starts_with(head, "!type:") || starts_with(head, "!account"))
		reject_format(ERRCODE_DATA_EXCEPTION, "a QIF file", NULL);
	if (is_bai2(head))
		reject_format(ERRCODE_DATA_EXCEPTION, "a BAI2 file", NULL);
	if (is_zengin(head))
		reject_format(ERRCODE_DATA_EXCEPTION, "a Zengin file of fixed-width records", NULL);
}
