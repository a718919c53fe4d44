/*-------------------------------------------------------------------------
 *
 * ledger.h
 *	  Ledger tables: users' tables that store each fact once and never change it.
 *
 * Everything about one is in its triggers, which follow renames and dumps:
 *
 *   idem_ledger            each row, before UPDATE or DELETE
 *   idem_ledger_statement  before INSERT or TRUNCATE, also on every partition
 *   idem_ledger_key        does nothing, but its UPDATE OF list is the key
 *   idem_archive_N         does nothing, but has the bound of a partition that has left
 *   idem_exclusion_N       each row, after INSERT; FROM names the other table
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_LEDGER_H
#define IDEM_LEDGER_H

#include "access/htup.h"
#include "access/skey.h"
#include "executor/spi.h"
#include "utils/rel.h"

#include "util/catalog.h"

/* The trigger functions, in schema idem. */
#define EXCLUSION_GUARD "_exclusion_guard"
#define LEDGER_GUARD "_ledger_guard"

typedef enum Reader
{
	AS_CALLER, /* with the caller's rights and snapshot */
	AS_GUARD,  /* every row that is committed by now, or is our own */
} Reader;

/* What this backend knows about a ledger table. */
typedef struct Ledger
{
	Oid relid;
	Oid owner;
	char *name;				   /* as SQL spells it */
	const char **column_names; /* likewise */
	TupleDesc desc;
	int nkeys;
	AttrNumber keys[INDEX_MAX_KEYS]; /* in the order that add_ledger() was given */
	Oid index;						 /* that makes the key unique */
	bool has_insert_triggers;		 /* that run before the row is known to be new */
	bool has_deferrable;			 /* unique or exclusion constraints */
	Watch *watch;

	/* Private to record.c */
	FmgrInfo populate;
	FmgrInfo to_jsonb;
	bool partitions_searched;
	bool has_partition_triggers;

	/* Private to ledger.c */
	bool plain;
	ScanKeyData scan_keys[INDEX_MAX_KEYS]; /* in the order of the index */
	int positions[INDEX_MAX_KEYS];		   /* of each of those in keys */
	Oid operators[INDEX_MAX_KEYS];
	SPIPlanPtr plans[2];
} Ledger;

static inline Form_pg_attribute
ledger_key_column(const Ledger *ledger, int i)
{
	return TupleDescAttr(ledger->desc, ledger->keys[i] - 1);
}

/* ledger.c */
extern void ledger_check_plan(const Ledger *ledger, SPIPlanPtr plan);
extern HeapTuple ledger_spi_row(const Ledger *ledger, MemoryContext context);
extern Ledger *ledger_get(Oid relid);
extern HeapTuple ledger_find(Ledger *ledger, const Datum *key, Reader reader);
extern char *ledger_describe_key(const Ledger *ledger, const Datum *key);
extern AttrNumber ledger_column(Oid relid, const char *name);
extern void ledger_append_equal(StringInfo sql, const Ledger *ledger, int i, const char *value, Oid type);
extern const Trigger *ledger_key_trigger(Relation rel);
extern Oid ledger_unique_index(Relation rel, const AttrNumber *keys, int nkeys);

/* exclusion.c */
extern void exclusion_check_tables(Oid relid, Oid other, Oid part);

#endif /* IDEM_LEDGER_H */
