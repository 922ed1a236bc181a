/* What start-up yields: who is in the job, where each rank listens, and this rank's listeners. */
#ifndef PLAIT_NET_PEER_TABLE_H
#define PLAIT_NET_PEER_TABLE_H

#include "base/settings.h"
#include "socket/address.h"

enum { PLAIT_MAX_RANKS = 65536, PLAIT_MAX_ADDRESSES = 8, PLAIT_JOB_ID_BYTES = 16 };

typedef struct {
  /* Equal for ranks that can reach each other's Unix sockets, run as one user and have the same
   * PLAIT_HOST, whatever the transport. */
  uint64_t host;
  int32_t pid;
  char hostname[64];
  char socket_name[40];  /* in the abstract namespace, without the leading zero byte */
  int32_t address_count; /* 0 in a job that needs no TCP */
  plait_address addresses[PLAIT_MAX_ADDRESSES]; /* the most promising first */
} plait_peer_entry;

typedef struct {
  int32_t rank, size;
  uint8_t job[PLAIT_JOB_ID_BYTES]; /* random, and the same on every rank */
  plait_peer_entry *entries;
  const char *launcher; /* a literal */
  /* Listening before any peer learns of them. A job of one rank has none. */
  int local_listener; /* -1 if there is none */
  int32_t listener_count;
  int listeners[PLAIT_MAX_ADDRESSES];
} plait_peer_table;

/* Closes the listeners too. */
void plait_peer_table_free(plait_peer_table *peers);

#endif
