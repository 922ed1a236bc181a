/* Tells the ranks on one host which of them still have a session with the launcher's PMIx server.
 *
 * When a client disconnects, the server fails every fence that its other clients have entered. So
 * no rank may enter a fence of a new session while another on its host has yet to leave the old
 * one. PMIx itself cannot arrange that, since a rank that has left can no longer use it. Instead a
 * rank holds a Unix socket, named after the job and the rank, for as long as its session lasts. */
#ifndef PLAIT_BOOTSTRAP_LAUNCHER_SESSION_MARKER_H
#define PLAIT_BOOTSTRAP_LAUNCHER_SESSION_MARKER_H

#include "net/deadline.h"

/* Gives a descriptor, to be closed after the session, or -1 and errno. */
int plait_session_marker_create(const char *job, int32_t rank);

/* Waits until no other rank on this host has a marker. It does not wait if this rank itself has
 * one: that is a program's that still runs, and may well be waiting for this one. */
plait_status plait_session_marker_await_none(const char *job, int32_t rank, int32_t size,
                                             const plait_deadline *deadline);

#endif
