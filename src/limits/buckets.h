/*-------------------------------------------------------------------------
 *
 * buckets.h
 *	  The throttle's table in shared memory, with a bucket for each key that is not full.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_BUCKETS_H
#define IDEM_BUCKETS_H

#define MAX_PLACES 16
#define NUM_LEVELS 2

#define NSECS_PER_SEC INT64CONST(1000000000)

/* A key's entry, or null pointers.  Times are nanoseconds on the monotonic clock. */
typedef struct Bucket
{
	int64 *full_at; /* once this has passed, the entry is free */
	float4 *unit;	/* how long one unit takes to refill, under the rule that last charged it */
} Bucket;

/* Where a key belongs.  Private to buckets.c. */
typedef struct Place
{
	uint64 hash[2];
	uint64 key;
	uint32 name;
} Place;

extern Place buckets_place(const text *name, const text *key);

/* Locks up to MAX_PLACES places, and gives the time.  Nothing may raise an error until they are unlocked. */
extern int64 buckets_lock(const Place *places, int count);
extern void buckets_unlock(void);

/* These need the place locked. */
extern Bucket buckets_find(const Place *place, int64 now);
extern Bucket buckets_add(const Place *place, int64 now);
extern int64 buckets_time_of_room(const Place *place);

/* Brings the table to its full size.  Call it with no lock. */
extern bool buckets_can_grow(void);
extern void buckets_grow(void);

/* These act at once, on this server alone, and no rollback undoes them. */
extern bool buckets_reset_key(const text *name, const text *key);
extern void buckets_reset_database(void);

#endif /* IDEM_BUCKETS_H */
