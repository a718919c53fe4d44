/*-------------------------------------------------------------------------
 *
 * words.h
 *	  The words that banks use for directions, statuses and summary rows.
 *
 * No list can be complete, so the readers use them to raise errors.  A word decides a value
 * only in a cell that can hold nothing else, such as one of a mapped direction column.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_WORDS_H
#define IDEM_WORDS_H

typedef enum Direction
{
	DIRECTION_DEBIT = -1,
	DIRECTION_UNKNOWN = 0,
	DIRECTION_CREDIT = 1,
} Direction;

/* What a cell says that its row is. */
typedef enum Label
{
	LABEL_NONE,
	LABEL_OPENING,
	LABEL_CLOSING,
	LABEL_TOTAL, /* a total, or a balance of no stated kind */
} Label;

extern Direction lookup_direction(const char *text);
extern Label lookup_label(const char *text, bool allow_suffix);
extern bool is_booked_status(const char *text);
extern bool is_failed_status(const char *text);
extern bool is_unbooked_status(const char *text); /* failed or pending */
extern bool is_status_header(const char *text);
extern bool is_currency_code(const char *text);

#endif /* IDEM_WORDS_H */
