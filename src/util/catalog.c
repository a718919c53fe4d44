/*-------------------------------------------------------------------------
 *
 * catalog.c
 *	  Tells whether something derived from the catalogs is stale, and keeps what is not.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "util/catalog.h"

typedef struct CacheKey
{
	Oid object;
	Oid kind;
} CacheKey;

typedef struct CacheEntry
{
	CacheKey key;
	Watch *watch;
	void *value;
} CacheEntry;

static dlist_head watches = DLIST_STATIC_INIT(watches);
static dlist_head retired = DLIST_STATIC_INIT(retired); /* these need no more news */
static HTAB *cache = NULL;

/* Has a watch gone stale since the cache was last searched for such entries? */
static bool news = false;

static void
make_stale(Watch *watch)
{
	news |= !watch->stale;
	watch->stale = true;
}

/* In both callbacks, zero stands for everything. */
static void
relation_changed(Datum arg, Oid relid)
{
	dlist_iter iter;

	dlist_foreach(iter, &watches)
	{
		Watch *watch = dlist_container(Watch, node, iter.cur);

		if (!OidIsValid(relid) || list_member_oid(watch->relations, relid))
			make_stale(watch);
	}
}

static void
schema_changed(Datum arg, int cacheid, uint32 hash)
{
	dlist_iter iter;

	dlist_foreach(iter, &watches)
	{
		Watch *watch = dlist_container(Watch, node, iter.cur);

		if (hash == 0 || list_member_int(watch->schemas, (int) hash))
			make_stale(watch);
	}
}

static void
end_watch(void *watch)
{
	dlist_delete(&((Watch *) watch)->node);
}

Watch *
watch_create(MemoryContext context)
{
	static bool listening = false;
	Watch *watch = MemoryContextAllocZero(context, sizeof(Watch));

	if (!listening)
	{
		CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
		CacheRegisterSyscacheCallback(NAMESPACEOID, schema_changed, (Datum) 0);
		listening = true;
	}

	watch->context = context;
	watch->at_end = (MemoryContextCallback){.func = end_watch, .arg = watch};
	MemoryContextRegisterResetCallback(context, &watch->at_end);
	dlist_push_head(&watches, &watch->node);
	return watch;
}

void
watch_relation(Watch *watch, Oid relid)
{
	uint32 schema = GetSysCacheHashValue1(NAMESPACEOID, ObjectIdGetDatum(get_rel_namespace(relid)));
	MemoryContext caller = MemoryContextSwitchTo(watch->context);

	watch->relations = lappend_oid(watch->relations, relid);
	watch->schemas = list_append_unique_int(watch->schemas, (int) schema);
	MemoryContextSwitchTo(caller);
}

/* A call further up the stack may still be using a stale entry, so its memory lasts until the transaction ends. */
static void
retire(Watch *watch)
{
	dlist_delete(&watch->node);
	dlist_push_head(&retired, &watch->node);
	MemoryContextSetParent(watch->context, TopTransactionContext);
}

static void
retire_stale_entries(void)
{
	HASH_SEQ_STATUS scan;
	CacheEntry *entry;

	news = false;
	hash_seq_init(&scan, cache);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		if (entry->watch->stale)
		{
			retire(entry->watch);
			(void) hash_search(cache, &entry->key, HASH_REMOVE, NULL);
		}
	}
}

/* What build() makes of an object, kept until its watch goes stale.  Each builder has a kind of its own. */
void *
catalog_cached(Oid object, Oid kind, CatalogBuilder build, void *arg)
{
	CacheKey key = {object, kind};
	CacheEntry *entry;
	Watch *watch;
	void *value;
	bool found;

	if (cache == NULL)
	{
		HASHCTL ctl = {.keysize = sizeof(CacheKey), .entrysize = sizeof(CacheEntry)};

		cache = hash_create("idem catalog cache", 16, &ctl, HASH_ELEM | HASH_BLOBS);
	}
	if (news)
		retire_stale_entries();
	entry = hash_search(cache, &key, HASH_FIND, NULL);
	if (entry != NULL)
	{
		Assert(!entry->watch->stale);
		return entry->value;
	}

	/* Under the caller's context until it is complete, so that an error leaks nothing. */
	watch = watch_create(AllocSetContextCreate(CurrentMemoryContext, "idem catalog entry", ALLOCSET_SMALL_SIZES));
	value = build(arg, watch);

	entry = hash_search(cache, &key, HASH_ENTER, &found);
	if (found) /* a builder can run users' code, which can come here too */
		retire(entry->watch);
	entry->watch = watch;
	entry->value = value;
	MemoryContextSetParent(watch->context, CacheMemoryContext);
	news |= watch->stale;
	return value;
}
