/* A marker is a listening socket that never accepts. Whoever connects to it is reset when it
 * closes. */
#include "bootstrap/launcher/session_marker.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "net/listen.h"
#include "os/socket.h"
#include "socket/options.h"

typedef struct {
  char text[48];
} marker_name;

static marker_name name_of(const char *job, int32_t rank) {
  marker_name name;
  (void)snprintf(name.text, sizeof name.text, "plait-pmix-%016" PRIx64 "-%d",
                 plait_hash_bytes(0, job, strlen(job)), rank);
  return name;
}

int plait_session_marker_create(const char *job, int32_t rank) {
  return plait_listen_on_name(name_of(job, rank).text);
}

/* `*connection` is -1 if the rank has no marker. Another user's socket of that name is none. */
static plait_status connect_to_marker(const char *job, int32_t rank, int *connection) {
  struct sockaddr_storage address;
  socklen_t size = plait_os_abstract_socket_address(name_of(job, rank).text, &address);
  *connection = plait_socket_open(AF_UNIX);
  if (*connection < 0) return plait_fail_system(errno, "cannot make a Unix socket");
  uid_t user;
  if (connect(*connection, (struct sockaddr *)&address, size) != 0 ||
      !plait_os_socket_peer_user(*connection, &user) || user != geteuid()) {
    plait_close(*connection);
    *connection = -1;
  }
  return PLAIT_OK;
}

plait_status plait_session_marker_await_none(const char *job, int32_t rank, int32_t size,
                                             const plait_deadline *deadline) {
  plait_status status = PLAIT_OK;
  for (int32_t step = 0; step < size && status == PLAIT_OK; step++) {
    int32_t other = (rank + step) % size;
    int connection;
    status = connect_to_marker(job, other, &connection);
    if (connection < 0) continue;
    if (other != rank) status = plait_deadline_wait_for(deadline, connection, POLLIN);
    plait_close(connection);
    if (other == rank) break;
    if (status == PLAIT_ERR_TIMEOUT)
      plait_error_set("start-up timed out (PLAIT_TIMEOUT): rank %d still runs an earlier program",
                      other);
  }
  return status;
}
