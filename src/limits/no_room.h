/*-------------------------------------------------------------------------
 *
 * no_room.h
 *	  Remembers the names for which the throttle has lately had no room.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_NO_ROOM_H
#define IDEM_NO_ROOM_H

extern void no_room_note(const text *name);
extern void no_room_reset_database(void);

#endif /* IDEM_NO_ROOM_H */
