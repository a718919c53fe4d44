/*-------------------------------------------------------------------------
 *
 * parallel.h
 *	  Passes the reads of parallel workers to their leader.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_PARALLEL_H
#define IDEM_PARALLEL_H

#include "lost_updates/read_set.h"

/* In the leader */
extern void prepare_worker_reads(void);
extern bool has_worker_reads(void);
extern void receive_worker_reads(const ReadSource *source, bool is_returned);

/* In a worker.  The first returns false if the leader does not track reads. */
extern bool attach_to_leader(void);
extern bool send_column_reads(const ColumnRead *reads, int count);
extern void send_table_read(Oid table, uint64 column_mask);

#endif /* IDEM_PARALLEL_H */
