/*-------------------------------------------------------------------------
 *
 * stats.h
 *	  Counts calls by feature and outcome, and logs duplicates.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_STATS_H
#define IDEM_STATS_H

extern void stats_count(const char *feature, const char *outcome);

/* Counts a duplicate that was stopped, and logs it if asked to.  The key may be NULL. */
extern void stats_duplicate(const char *feature,
							const char *outcome,
							const text *scope,
							const text *key);

#endif /* IDEM_STATS_H */
