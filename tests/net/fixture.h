/* Several ranks' connection managers on real sockets, all on one loop of the test's. */
#ifndef PLAIT_TESTS_NET_FIXTURE_H
#define PLAIT_TESTS_NET_FIXTURE_H

#include <criterion/criterion.h>

#include "net/acceptor.h"
#include "net/connection_manager.h"
#include "support/ranks.h"

enum { FIXTURE_RANKS = 3, FIXTURE_CONNECTIONS = 400 };

typedef struct {
  plait_peer_table peers;
  plait_settings settings;
  plait_connection_manager *manager;
  plait_connection connections[FIXTURE_CONNECTIONS];
  bool close_when_connected; /* the callback closes the manager */
  int connected, failed;
  int is_short;        /* 1 once it has reported that it cannot accept */
  plait_status status; /* of the last failure */
  char message[PLAIT_ERROR_CAPACITY];
} rank_state;

extern uv_loop_t fixture_loop;
extern plait_peer_entry entries[FIXTURE_RANKS];
extern rank_state ranks[FIXTURE_RANKS];

/* Gives each rank a host of its own and a Unix listener, but no address yet. */
void fixture_set_up(void);
/* Closes all, and fails the test if a handle or a descriptor is left. */
void fixture_tear_down(void);

/* A test between those two. Criterion would not count a failure in a suite's `fini`. */
#define FixtureTest(suite, name)      \
  static void name(void);             \
  Test(suite, name, .timeout = 120) { \
    fixture_set_up();                 \
    name();                           \
    fixture_tear_down();              \
  }                                   \
  static void name(void)

plait_address address_of(const char *ip, int port);
/* A listener, whose port goes into `address`. With a negative backlog it only holds the port. */
int listen_at(plait_address *address, int backlog);
/* Adds an address to a rank's list: one at which it listens, or any other. */
plait_address rank_listen(int rank, const char *ip);
void rank_add_address(int rank, plait_address address);

void rank_open(int rank);
void rank_close(int rank);
plait_acceptor *acceptor_of(int rank);
/* Opens ranks 0 and 1, on one host or with rank 1 listening on loopback. */
void open_pair(bool local);
void rank_dial(int rank, int peer, uint32_t kind);

/* Turns the loop for that long, and says how often it woke. */
int run_for(double seconds);
/* Turns the loop until the counter reaches `value`, or fails the test. */
void run_until(const int *counter, int value, double seconds);
/* Dials rank 1 from rank 0, and checks that both ends get one connection that carries bytes. */
void expect_connection(uint32_t kind);
/* The same, for a dial that is under way. */
void expect_connected(int count);
void expect_failure(plait_status status, const char *words, double seconds);

/* A foreign connection: a blocking socket that belongs to no rank, connected to `address`. */
int connect_foreign(plait_address address);

#endif
