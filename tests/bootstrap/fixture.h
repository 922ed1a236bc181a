/* What the tests of start-up share: gathering a peer table, and the stores to do it through. */
#ifndef PLAIT_TESTS_BOOTSTRAP_FIXTURE_H
#define PLAIT_TESTS_BOOTSTRAP_FIXTURE_H

#include "bootstrap/bootstrap.h"
#include "support/ranks.h"

/* From the environment, and through the store that `rendezvous_use` chose. */
plait_status gather(plait_peer_table *peers);
plait_status gather_with(plait_config *config, plait_peer_table *peers);
/* Fails unless the peer table is whole, fresh, the same on every rank, and its listeners answer. */
void check_peer_table(test_rank *self, const plait_peer_table *peers);
/* A body that gathers and checks. */
void gather_and_check(test_rank *self);

__attribute__((format(printf, 2, 3))) void set_variable(const char *name, const char *format, ...);
/* Both the soft and the hard limit. */
void limit_descriptors(int limit);
/* A connected, blocking socket, or -1. */
int connect_to(const plait_address *address);

typedef enum { BY_TCP, BY_DIRECTORY, BY_REDIS, BY_CALLBACKS, RENDEZVOUS_KINDS } rendezvous_kind;

/* Once in a test, which must have `rendezvous_end` as its fini. Ranks started later use it. */
void rendezvous_use(rendezvous_kind kind);
void rendezvous_end(void);
/* How many keys it holds. */
int rendezvous_keys(void);
/* For BY_CALLBACKS: the store, and the requests that this process has made of it. */
extern const plait_store *callback_store;
extern atomic_int store_sets, store_gets;

/* A Criterion test of `function(kind)` for each kind. */
#define TEST_RENDEZVOUS(suite, function, kind, name)       \
  Test(suite, function##_##name, .fini = rendezvous_end) { \
    rendezvous_use(kind);                                  \
    function(kind);                                        \
  }
#define TEST_EVERY_RENDEZVOUS(suite, function)                 \
  TEST_RENDEZVOUS(suite, function, BY_TCP, by_tcp)             \
  TEST_RENDEZVOUS(suite, function, BY_DIRECTORY, by_directory) \
  TEST_RENDEZVOUS(suite, function, BY_REDIS, by_redis)         \
  TEST_RENDEZVOUS(suite, function, BY_CALLBACKS, by_callbacks)

#endif
