/*-------------------------------------------------------------------------
 *
 * shared.c
 *	  Shared memory that needs no preload.
 *
 * The main segment has a little room to spare.  An area keeps only its handle
 * there, and lives in a dynamic segment that is pinned until shutdown.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/dsm.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/resowner.h"

#include "util/shared.h"
#include "util/version.h"

/* ShmemInitStruct() truncates a longer name. */
#define MAX_NAME_LENGTH 48

/*
 * Maps the named area for the rest of the session, so call this once.  The
 * first caller since the server started creates it, zeroed, and runs init on it
 * if that is not NULL.  Later callers get it at the size that it has.
 *
 * Libraries of two versions can be loaded in one server, and must not read each
 * other's structures.  So an area is known by the version too, and by "layout",
 * the size of the structure that it is made of.
 */
void *
shared_attach(const char *name, Size layout, Size size, void (*init)(void *area, Size size))
{
	dsm_handle *handle;
	dsm_segment *segment;
	bool found;

	name = psprintf("idem " IDEM_VERSION " %s %zu", name, layout);
	Assert(strlen(name) < MAX_NAME_LENGTH);

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	handle = ShmemInitStruct(name, sizeof(dsm_handle), &found);
	if (!found)
		*handle = DSM_HANDLE_INVALID;

	if (*handle == DSM_HANDLE_INVALID)
	{
		segment = dsm_create(size, 0);
		memset(dsm_segment_address(segment), 0, size);
		if (init != NULL)
			init(dsm_segment_address(segment), size);
		dsm_pin_segment(segment);
		*handle = dsm_segment_handle(segment);
	}
	else if ((segment = dsm_attach(*handle)) == NULL)
		elog(ERROR, "could not map shared memory \"%s\"", name);
	LWLockRelease(AddinShmemInitLock);

	dsm_pin_mapping(segment);
	return dsm_segment_address(segment);
}
