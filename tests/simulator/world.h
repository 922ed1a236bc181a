/* A whole job in one thread: the real argument checks, lanes, executor and control plane over an
 * in-memory transport, with a simulated clock. */
#ifndef TESTS_SIMULATOR_WORLD_H
#define TESTS_SIMULATOR_WORLD_H

#include "api/arguments.h"

/* What a message costs: `overhead` of its sender's time, its bytes at `bytes_per_us` on the
 * sender's and the receiver's link, which a host's ranks share, and `latency` on the way. */
typedef struct {
  plait_time latency, overhead;
  double bytes_per_us;
} cost_model;

typedef struct {
  int32_t size;
  const uint64_t *hosts; /* by rank; NULL: a host each */
  uint64_t seed; /* other than 0: random delays, and links that hold as little as one message */
  plait_time timeout; /* 0: a minute */
} world_options;

enum { MOST_REQUESTS = 16 };

typedef enum { RANK_RUNS, RANK_STOPPED, RANK_DEAD } rank_state;

typedef struct {
  plait_comm comm;
  struct world *world;
  rank_state state;
  bool woken;
  plait_time busy_until, alarm, finished;
  plait_stall stalls[2];
  int32_t links;
  plait_request *requests[MOST_REQUESTS];
  int32_t request_count;
  bool shrinks;
  plait_agreement agreement;
} simulated_rank;

typedef struct world {
  world_options options;
  cost_model memory, network;
  uint64_t random;
  plait_time now;
  plait_node node;
  simulated_rank *ranks;
  plait_time *uplink_free, *downlink_free; /* by host */
  plait_time *wire_free; /* by sender and receiver: when the last notice arrives, or 0 */
  struct event *events;
  size_t event_count, event_capacity;
  uint64_t events_made;
  plait_wait_entry *entries;
  plait_awaited *awaited;
} world;

world *world_create(world_options options);
void world_destroy(world *w);
/* A number below `bound`, from the seed. */
uint64_t world_random(world *w, uint64_t bound);

/* Queue calls behind a rank's earlier ones. The requests live until world_forget_requests. */
plait_request *world_collective(world *w, int32_t rank, plait_arguments arguments);
plait_request *world_transfer(world *w, int32_t rank, const DLTensor *tensor,
                              plait_postal_call call);
void world_forget_requests(world *w);

/* Until nothing more will happen, or for `duration`. */
void world_run(world *w, plait_time duration);

void world_kill(world *w, int32_t rank);
void world_stop(world *w, int32_t rank);
/* The rank joins a shrink once its calls have ended. */
void world_shrink(world *w, int32_t rank);

/* ---- For the transport ---- */

void world_wake(world *w, int32_t rank, plait_time when);
void memory_links_open(simulated_rank *dialler, plait_port_kind kind, simulated_rank *other);
/* Ends the links of a rank that has died. */
void memory_links_end(simulated_rank *dead);

#endif
