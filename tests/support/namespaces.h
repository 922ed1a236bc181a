/* Hosts as network namespaces on a bridge. The test itself moves into the bridge's namespace. None
 * has a name, so tests do not collide, and all end with the test's process.
 *
 *   network_create(2);
 *   run_ranks((test_job){.size = 4, .hosts = "aabb", .prepare = network_place}, body);
 *
 * Host 0 is the letter a. Host h has `lo`, and `eth0` with the address 10.77.0.(h + 1)/24. */
#ifndef PLAIT_TESTS_NAMESPACES_H
#define PLAIT_TESTS_NAMESPACES_H

#include "support/ranks.h"

enum { NETWORK_MOST_HOSTS = 26, NETWORK_BRIDGE = -1 };

/* Why no network can be made here, or NULL. */
const char *network_unavailable_reason(void);
/* Once in a test. It skips the test if no network can be made. */
void network_create(int hosts);
/* Joins the hosts by a further bridge. On network n, from 1, host h has `eth<n>` with the address
 * 10.77.n.(h + 1)/24, and the bridge has `port<h>-<n>`. */
void network_add(int network);
/* Valid until the next call. */
const char *network_address(int host);

/* Runs a shell command on a host or on NETWORK_BRIDGE, where host h's port is `port<h>`. Like the
 * four after it, it works in the test and in a rank, and fails if the command does. */
__attribute__((format(printf, 2, 3))) void network_run(int host, const char *format, ...);
/* Limits both directions of a host's link. */
void network_shape(int host, int megabits_a_second);
void network_shape_interface(int host, int network, int megabits_a_second, int burst_kib);
/* Silently drops all that crosses a host's link, so that the host vanishes. */
void network_cut(int host);
void network_restore(int host);

/* In a rank: all that its host has sent on a network so far. */
double network_bytes_sent(int network);

/* Moves the calling thread, and those that it starts later. */
void network_enter(int host);
/* A job's `prepare`: enters the host of the rank's letter and points MASTER_ADDR at rank 0's. It
 * unsets PLAIT_HOST, so that plait must tell the hosts apart by itself. */
void network_place(test_rank *self);

#endif
