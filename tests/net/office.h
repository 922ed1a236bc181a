/* Several ranks' switchboards on real sockets, all on one loop of the test's. */
#ifndef PLAIT_TESTS_SWITCHBOARD_OFFICE_H
#define PLAIT_TESTS_SWITCHBOARD_OFFICE_H

#include <criterion/criterion.h>

#include "net/connection_manager_parts.h"
#include "support/ranks.h"

enum { OFFICE_RANKS = 3, OFFICE_CONNECTIONS = 400 };

typedef struct {
  plait_peer_table peers;
  plait_settings settings;
  plait_connection_manager *manager;
  plait_connection connections[OFFICE_CONNECTIONS];
  int connected, failed;
  plait_status status; /* of the last failure */
  char message[PLAIT_ERROR_CAPACITY];
} desk;

extern uv_loop_t office_loop;
extern plait_peer_entry members[OFFICE_RANKS];
extern desk desks[OFFICE_RANKS];

/* Gives each rank a host of its own and a Unix listener, but no address yet. */
void office_prepare(void);
/* Closes all, and fails the test if a handle or a descriptor is left. */
void office_leave(void);

/* A test between those two. Criterion would not count a failure in a suite's `fini`. */
#define OfficeTest(suite, name)       \
  static void name(void);             \
  Test(suite, name, .timeout = 120) { \
    office_prepare();                 \
    name();                           \
    office_leave();                   \
  }                                   \
  static void name(void)

plait_address address_of(const char *ip, int port);
/* A listener, whose port goes into `address`. With a negative backlog it only holds the port. */
int listen_at(plait_address *address, int backlog);
/* Adds an address to a rank's list: one at which it listens, or any other. */
plait_address desk_listen(int rank, const char *ip);
void desk_claim(int rank, plait_address address);

void desk_open(int rank);
void desk_close(int rank);
/* Opens ranks 0 and 1, on one host or with rank 1 listening on loopback. */
void open_pair(bool local);
void desk_dial(int rank, int peer, uint32_t kind);

/* Turns the loop for that long, and says how often it woke. */
int run_for(double seconds);
/* Turns the loop until the counter reaches `value`, or fails the test. */
void run_until(const int *counter, int value, double seconds);
/* Dials rank 1 from rank 0, and checks that both ends get one connection that carries bytes. */
void expect_connection(uint32_t kind);
/* The same, for a dial that is under way. */
void expect_connected(int count);
void expect_failure(plait_status status, const char *words, double seconds);

/* A blocking socket of no rank's, connected to `address`. */
int stranger(plait_address address);

#endif
