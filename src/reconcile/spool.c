/*-------------------------------------------------------------------------
 *
 * spool.c
 *	  Groups lines by key, in linear time and little memory.
 *
 * As in a hash join, lines are dealt into partitions, which overflow into a
 * temporary file, and are then read back and grouped one partition at a time.
 * With tuplesort in its place, reconcile() takes over a third longer.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "call/args.h"
#include "reconcile/lines.h"
#include "util/compat.h"

#define NPARTITIONS 256

/* A run of one partition's lines in the file. */
typedef struct Chunk
{
	int fileno;
	off_t offset;
	size_t size;
} Chunk;

typedef struct Partition
{
	StringInfoData buffer;
	List *chunks;
	int64 nlines;
} Partition;

struct Spool
{
	MemoryContext context;
	Field group_by;
	BufFile *file;
	Partition partitions[NPARTITIONS];
};

/* group_by is FIELD_AMOUNT, which must not be NULL, or FIELD_REFERENCE for the key. */
Spool *
spool_create(Field group_by)
{
	Spool *spool = palloc0(sizeof(Spool));

	spool->context = CurrentMemoryContext;
	spool->group_by = group_by;
	for (int i = 0; i < NPARTITIONS; i++)
		initStringInfo(&spool->partitions[i].buffer);
	return spool;
}

static void
spill(Spool *spool, Partition *partition)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->context);
	Chunk *chunk = palloc(sizeof(Chunk));

	if (spool->file == NULL)
		spool->file = BufFileCreateTemp(false);
	BufFileTell(spool->file, &chunk->fileno, &chunk->offset);
	chunk->size = partition->buffer.len;
	BufFileWrite(spool->file, partition->buffer.data, chunk->size);
	partition->chunks = lappend(partition->chunks, chunk);
	resetStringInfo(&partition->buffer);
	MemoryContextSwitchTo(caller);
}

static uint32
compute_group_hash(const Spool *spool, const Line *line)
{
	if (spool->group_by == FIELD_AMOUNT)
		return DatumGetUInt32(DirectFunctionCall1(hash_numeric, PointerGetDatum(line_field(line, FIELD_AMOUNT))));
	return hash_bytes((const unsigned char *) line_key(line), VARSIZE(line_key(line)));
}

static bool
is_same_group(const Spool *spool, const Line *a, const Line *b)
{
	if (a->hash != b->hash)
		return false;
	if (spool->group_by == FIELD_AMOUNT)
		return compare_field(a, b, FIELD_AMOUNT) == 0;
	return same_bytes(line_key(a), line_key(b));
}

/* Sets the line's hash, and copies it into the spool. */
void
spool_add(Spool *spool, Line *line)
{
	Size share = Max((Size) work_mem * 1024 / NPARTITIONS, BLCKSZ);
	Partition *partition;

	line->hash = compute_group_hash(spool, line);
	partition = &spool->partitions[line->hash % NPARTITIONS];
	if (partition->buffer.len + line->size >= Min(share, MaxAllocSize / 2))
		spill(spool, partition);
	appendBinaryStringInfo(&partition->buffer, (const char *) line, (int) line->size);
	partition->nlines++;
}

static char *
read_chunk(Spool *spool, const Chunk *chunk)
{
	char *data = palloc(chunk->size);

	if (BufFileSeek(spool->file, chunk->fileno, chunk->offset, SEEK_SET) != 0 ||
		BufFileRead(spool->file, data, chunk->size) != chunk->size)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read from temporary file"));
	return data;
}

/* An open-addressed hash table.  Until they are paired, a group's lines are chained by "partner". */
typedef struct Groups
{
	Line **heads;
	uint64 mask;
} Groups;

static void
add_to_groups(const Spool *spool, Groups *groups, char *data, Size size)
{
	for (Size offset = 0; offset < size;)
	{
		Line *line = (Line *) (data + offset);
		uint64 i = (line->hash / NPARTITIONS) & groups->mask;

		while (groups->heads[i] != NULL && !is_same_group(spool, groups->heads[i], line))
			i = (i + 1) & groups->mask;
		line->partner = groups->heads[i];
		groups->heads[i] = line;
		offset += line->size;
	}
}

static void
drain_partition(Spool *spool, Partition *partition, GroupUser use, void *arg)
{
	uint64 nslots = pg_nextpower2_64(2 * partition->nlines);
	Groups groups = {palloc0(nslots * sizeof(Line *)), nslots - 1};
	Line **lines = palloc(partition->nlines * sizeof(Line *));
	ListCell *lc;

	foreach(lc, partition->chunks)
	{
		const Chunk *chunk = lfirst(lc);

		CHECK_FOR_INTERRUPTS();
		add_to_groups(spool, &groups, read_chunk(spool, chunk), chunk->size);
	}
	add_to_groups(spool, &groups, partition->buffer.data, partition->buffer.len);

	for (uint64 i = 0; i < nslots; i++)
	{
		int nlines = 0;

		CHECK_FOR_INTERRUPTS();
		for (Line *line = groups.heads[i]; line != NULL; line = line->partner)
			lines[nlines++] = line;
		for (int j = 0; j < nlines; j++)
			lines[j]->partner = NULL;
		if (nlines > 0)
			use(lines, nlines, arg);
	}
}

/* Calls "use" once for each key, in short-lived memory.  This ends the spool. */
void
spool_drain(Spool *spool, GroupUser use, void *arg)
{
	MemoryContext scratch = AllocSetContextCreate(spool->context, "idem partition", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int i = 0; i < NPARTITIONS; i++)
	{
		if (spool->partitions[i].nlines > 0)
			drain_partition(spool, &spool->partitions[i], use, arg);
		pfree(spool->partitions[i].buffer.data);
		MemoryContextReset(scratch);
	}

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	if (spool->file != NULL)
		BufFileClose(spool->file);
}
