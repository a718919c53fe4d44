/*-------------------------------------------------------------------------
 *
 * words.c
 *	  The words that banks use for directions, statuses and summary rows.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "reconcile/scan.h"
#include "reconcile/words.h"

#define PREFIX_HASH_SIZE 1024

/* Lowercase words.  Most cells of a file are looked up, so a bitmap rejects them early. */
typedef struct WordList
{
	const char *const *words;
	bool initialized;
	bool prefixes[PREFIX_HASH_SIZE];
} WordList;

#define WORD_LIST(name, ...) \
	static const char *const name##_array[] = {__VA_ARGS__, NULL}; \
	static WordList name = {.words = name##_array}

WORD_LIST(debit_words,
		  "debit", "dbit", "deb", "dbt", "dr", "db", "d", "-", "o", "out", "outflow", "outgoing",
		  "outbound", "withdrawal", "soll", "s", "af", "debet", "débit", "débito", "debito",
		  "出金", "支払", "支払い", "引出", "払出", "支出");
WORD_LIST(credit_words,
		  "credit", "crdt", "cre", "crd", "cr", "c", "+", "i", "in", "inflow", "incoming",
		  "inbound", "deposit", "haben", "h", "bij", "kredit", "crédit", "crédito", "credito",
		  "入金", "受取", "預入", "収入", "收入");

WORD_LIST(booked_words,
		  "completed", "complete", "booked", "book", "posted", "cleared", "settled", "paid",
		  "succeeded", "success", "successful", "executed", "reconciled", "ok", "gebucht",
		  "abgeschlossen", "ausgeführt", "captured", "confirmed", "processed", "available",
		  "完了", "確定", "成功", "交易成功", "支付成功");
WORD_LIST(failed_words,
		  "failed", "declined", "denied", "rejected", "canceled", "cancelled", "reverted", "voided",
		  "fehlgeschlagen", "abgelehnt", "失敗", "交易失败", "交易关闭");
WORD_LIST(pending_words,
		  "pending", "pdng", "scheduled", "uncleared", "vorgemerkt", "umsatz vorgemerkt",
		  "ausstehend", "reserviert", "reserverat", "reservert", "en attente", "pendiente",
		  "保留", "保留中", "未確定");
WORD_LIST(status_headers,
		  "status", "transactionstatus", "paymentstatus", "statut", "stato", "ステータス", "状態",
		  "状态", "交易状态", "当前状态");

WORD_LIST(opening_labels,
		  "opening balance", "beginning balance", "starting balance", "start balance",
		  "previous balance", "initial balance", "balance brought forward", "brought forward",
		  "balance forward", "balance b/f", "anfangssaldo", "alter kontostand", "saldovortrag",
		  "beginsaldo", "solde initial", "ancien solde", "solde précédent", "saldo anterior",
		  "saldo inicial", "saldo iniziale", "前月繰越", "前期繰越", "前日繰越", "期首残高");
WORD_LIST(closing_labels,
		  "closing balance", "ending balance", "end balance", "final balance",
		  "balance carried forward", "carried forward", "balance c/f", "endsaldo", "schlusssaldo",
		  "neuer kontostand", "eindsaldo", "solde final", "nouveau solde", "saldo finale",
		  "saldo final", "次月繰越", "翌月繰越", "次期繰越", "期末残高");
WORD_LIST(total_labels,
		  "total debits", "total credits", "total withdrawals", "total deposits", "total amount",
		  "totals", "totale", "total", "totaal", "subtotal", "grand total", "summe soll",
		  "summe haben", "summe", "sum", "gesamtsumme", "gesamt", "合計", "小計", "balance",
		  "available balance", "current balance", "daily balance", "saldo do dia",
		  "s a l d o", "saldo",
		  "tagessaldo", "solde", "kontostand", "残高", "繰越残高", "繰越");
WORD_LIST(date_prepositions, "as of", "as at", "at", "on", "per", "am", "vom", "au", "al");

/* ISO 4217, its withdrawn codes that statements still have, and common unofficial ones. */
static const char currency_codes[] =
	"AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BOV BRL BSD "
	"BTC BTN BWP BYN BYR BZD CAD CDF CHE CHF CHW CLF CLP CNH CNY COP COU CRC CUC CUP CVE CZK "
	"DEM DJF DKK DOP DZD EEK EGP ERN ETB ETH EUR FJD FKP FRF GBP GEL GHS GIP GMD GNF GTQ GYD "
	"HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD "
	"KZT LAK LBP LKR LRD LSL LTL LVL LYD MAD MDL MGA MKD MMK MNT MOP MRO MRU MUR MVR MWK MXN "
	"MXV MYR MZN NAD NGN NIO NIS NOK NPR NTD NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RMB RON "
	"RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SKK SLE SLL SOS SRD SSP STD STN SVC SYP SZL THB "
	"TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD USN UYI UYU UYW UZS VED VEF VES VND VUV WST "
	"XAF XAG XAU XBA XBB XBC XBD XCD XCG XDR XOF XPD XPF XPT XSU XTS XUA XXX YER ZAR ZMK ZMW "
	"ZWG ZWL ";

static int
hash_prefix(const char *text)
{
	unsigned int hash = 0;

	for (int i = 0; i < 3 && text[i] != '\0'; i++)
		hash = hash * 31 + ((unsigned char) text[i] | 0x20);
	return (int) (hash % PREFIX_HASH_SIZE);
}

/* Returns false if no word of the list has the first three bytes of the text. */
static bool
may_contain(WordList *list, const char *text)
{
	for (int i = 0; !list->initialized && list->words[i] != NULL; i++)
		list->prefixes[hash_prefix(list->words[i])] = true;
	list->initialized = true;
	return list->prefixes[hash_prefix(text)];
}

static bool
contains_word(WordList *list, const char *text)
{
	if (!may_contain(list, text))
		return false;
	for (const char *const *word = list->words; *word != NULL; word++)
	{
		const char *rest = text;

		if (skip_word(&rest, *word) && *rest == '\0')
			return true;
	}
	return false;
}

/* Returns the text after the first word of the list that it starts with, or NULL. */
static const char *
skip_listed_word(WordList *list, const char *text)
{
	return may_contain(list, text) && skip_any(&text, list->words) && !is_letter(*text) ? text : NULL;
}

Direction
lookup_direction(const char *text)
{
	if (contains_word(&debit_words, text))
		return DIRECTION_DEBIT;
	return contains_word(&credit_words, text) ? DIRECTION_CREDIT : DIRECTION_UNKNOWN;
}

/*
 * A payee can be called "Total Energies".  So unless allow_suffix is set, only punctuation
 * or a date may follow the label of a total.
 */
Label
lookup_label(const char *text, bool allow_suffix)
{
	const char *rest;

	if (skip_listed_word(&opening_labels, text) != NULL)
		return LABEL_OPENING;
	if (skip_listed_word(&closing_labels, text) != NULL)
		return LABEL_CLOSING;
	if ((rest = skip_listed_word(&total_labels, text)) == NULL)
		return LABEL_NONE;

	rest += strspn(rest, " :");
	if (allow_suffix || *rest == '\0')
		return LABEL_TOTAL;
	skip_any(&rest, date_prepositions.words);
	return starts_like_date(skip_spaces(rest)) ? LABEL_TOTAL : LABEL_NONE;
}

bool
is_booked_status(const char *text)
{
	return contains_word(&booked_words, text);
}

bool
is_failed_status(const char *text)
{
	return contains_word(&failed_words, text);
}

bool
is_unbooked_status(const char *text)
{
	return is_failed_status(text) || contains_word(&pending_words, text);
}

bool
is_status_header(const char *text)
{
	return contains_word(&status_headers, text);
}

/* Does the text start with a currency code in upper case, as a whole word? */
bool
is_currency_code(const char *text)
{
	return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 3 && !is_letter(text[3]) &&
		   strstr(currency_codes, (char[]){text[0], text[1], text[2], '\0'}) != NULL;
}
