/*-------------------------------------------------------------------------
 *
 * parallel.c
 *	  Passes the reads of parallel workers to their leader.
 *
 * A session creates a buffer in dynamic shared memory for its first parallel plan, and
 * publishes its handle under its process number.  A worker appends a read before it
 * sends the row, and the leader empties the buffer whenever a Gather node returns.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/dsm.h"
#include "storage/lwlock.h"

#include "lost_updates/parallel.h"
#include "util/compat.h"
#include "util/shared.h"

#define MAX_COLUMN_READS 8192
#define MAX_TABLE_READS 1024

typedef struct WorkerReads
{
	LWLock lock;
	int column_read_count;
	int table_read_count;
	ColumnRead column_reads[MAX_COLUMN_READS];
	struct
	{
		Oid table;
		uint64 column_mask;
	} table_reads[MAX_TABLE_READS];
} WorkerReads;

typedef struct BufferDirectory
{
	int tranche_id;
	struct
	{
		int leader_pid;
		dsm_handle handle;
	} buffers[FLEXIBLE_ARRAY_MEMBER];
} BufferDirectory;

/* The leader's buffer, mapped until the process exits. */
static WorkerReads *buffer = NULL;

static void
init_directory(void *area, Size size)
{
	((BufferDirectory *) area)->tranche_id = LWLockNewTrancheId("idem");
}

static BufferDirectory *
get_directory(void)
{
	static BufferDirectory *directory = NULL;
	Size entry_size = sizeof(directory->buffers[0]);

	if (directory == NULL)
		directory = shared_attach(
			"worker reads", sizeof(WorkerReads), sizeof(*directory) + MaxBackends * entry_size, init_directory);
	return directory;
}

/* Call this before a plan launches workers. */
void
prepare_worker_reads(void)
{
	if (buffer == NULL)
	{
		BufferDirectory *directory = get_directory();
		dsm_segment *segment = dsm_create(sizeof(WorkerReads), 0);

		dsm_pin_mapping(segment);
		buffer = dsm_segment_address(segment);
		LWLockInitialize(&buffer->lock, directory->tranche_id);
		directory->buffers[MyProcNumber].handle = dsm_segment_handle(segment);
		directory->buffers[MyProcNumber].leader_pid = MyProcPid;
	}
	else if (IsInParallelMode())
		return;

	/* Discard the reads for rows that an earlier plan did not fetch from its workers. */
	buffer->column_read_count = 0;
	buffer->table_read_count = 0;
}

/* This needs no lock: receiving a row from a worker orders it after the worker's reads. */
bool
has_worker_reads(void)
{
	return buffer->column_read_count > 0 || buffer->table_read_count > 0;
}

/* is_returned is false if the plan can discard the rows that the workers have sent. */
void
receive_worker_reads(const ReadSource *source, bool is_returned)
{
	LWLockAcquire(&buffer->lock, LW_EXCLUSIVE);
	for (int i = 0; i < buffer->column_read_count; i++)
	{
		buffer->column_reads[i].is_returned &= is_returned;
		record_column_reads(source, &buffer->column_reads[i], 1);
	}
	for (int i = 0; i < buffer->table_read_count; i++)
		record_table_read(source, buffer->table_reads[i].table, buffer->table_reads[i].column_mask);
	buffer->column_read_count = 0;
	buffer->table_read_count = 0;
	LWLockRelease(&buffer->lock);
}

bool
attach_to_leader(void)
{
	const PGPROC *leader = MyProc->lockGroupLeader;
	const BufferDirectory *directory = get_directory();
	ptrdiff_t number = leader - ProcGlobal->allProcs;
	dsm_segment *segment;

	if (buffer != NULL)
		return true;
	if (directory->buffers[number].leader_pid != leader->pid)
		return false;

	/* An earlier backend with the same pid may have left this handle. */
	segment = dsm_attach(directory->buffers[number].handle);
	if (segment == NULL)
		return false;
	dsm_pin_mapping(segment);
	buffer = dsm_segment_address(segment);
	return true;
}

/* Returns false if the buffer is full. */
bool
send_column_reads(const ColumnRead *reads, int count)
{
	bool fits;

	LWLockAcquire(&buffer->lock, LW_EXCLUSIVE);
	fits = buffer->column_read_count + count <= MAX_COLUMN_READS;
	for (int i = 0; fits && i < count; i++)
		buffer->column_reads[buffer->column_read_count++] = reads[i];
	LWLockRelease(&buffer->lock);
	return fits;
}

void
send_table_read(Oid table, uint64 column_mask)
{
	int i = 0;

	LWLockAcquire(&buffer->lock, LW_EXCLUSIVE);
	while (i < buffer->table_read_count && buffer->table_reads[i].table != table)
		i++;
	if (i == MAX_TABLE_READS)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("parallel query reads more than %d guarded tables", MAX_TABLE_READS),
				errhint("Run it in a READ ONLY transaction."));
	if (i == buffer->table_read_count)
	{
		buffer->table_reads[i].table = table;
		buffer->table_reads[i].column_mask = 0;
		buffer->table_read_count++;
	}
	buffer->table_reads[i].column_mask |= column_mask;
	LWLockRelease(&buffer->lock);
}
