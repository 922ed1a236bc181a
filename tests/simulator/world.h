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
  bool unsettled;     /* world_create returns before any rank has greeted its neighbours */
} world_options;

enum { MOST_REQUESTS = 16 };

typedef enum { RANK_RUNS, RANK_STOPPED, RANK_DEAD, RANK_LEFT } rank_state;

/* A rank whose creation fails goes straight to leaving. */
typedef enum {
  STAGE_CREATING,
  STAGE_CALLING,
  STAGE_SHRINKING,
  STAGE_SHRUNK,
  STAGE_LEAVING,
  STAGE_COUNT
} rank_stage;

/* What a rank's shrink has made of another. The last fails the new communicator from the start. */
typedef enum { LEFT_OUT, COUNTED_IN, COUNTED_BUT_LOST } verdict;

typedef struct {
  plait_comm comm;
  struct world *world;
  rank_state state;
  rank_stage stage;
  plait_time entered[STAGE_COUNT]; /* or 0 */
  uint32_t side;                   /* equal for ranks that no cut has parted */
  bool woken;
  plait_time busy_until, alarm, finished, resumes;
  plait_stall stalls[2];
  int32_t links;
  plait_request *requests[MOST_REQUESTS];
  int32_t request_count;
  bool shrinks, leaves; /* once its calls have ended; once it has shrunk */
  plait_agreement agreement;
  verdict *verdicts; /* by rank, if its shrink succeeded */
  plait_departure departure;
} simulated_rank;

typedef enum {
  EVENT_WAKE,
  EVENT_ALARM,
  EVENT_RESUME,
  EVENT_DIAL,
  EVENT_REFUSED,
  EVENT_NOTICES,
  EVENT_WIRE_ENDS
} event_kind;

typedef struct {
  plait_time time;
  uint64_t order;
  event_kind kind;
  int32_t rank, from;
  plait_port_kind port;
  struct batch *batch;
} event;

/* One direction of a control connection. */
typedef struct {
  plait_time arrival;  /* of the last notices sent, or 0 */
  struct batch *batch; /* those, while they are on their way */
  bool heard;          /* some have arrived */
  bool lost;           /* no more will */
  bool ending;         /* the sender is going to learn that the connection is over */
} memory_wire;

typedef struct world {
  world_options options;
  cost_model memory, network;
  uint64_t random;
  plait_time now;
  plait_context context;
  simulated_rank *ranks;
  plait_time *uplink_free, *downlink_free; /* by host */
  memory_wire *wires;                      /* by sender and receiver */
  int32_t shrink_steps;                    /* how often a rank has joined or decided */
  event *events;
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

/* One event, unless there is none until `end`. */
bool world_advance(world *w, plait_time end);

void world_kill(world *w, int32_t rank);
void world_stop(world *w, int32_t rank, plait_time until);
/* From now on nothing passes between the ranks that are marked and the others, and nobody is told.
 */
void world_cut(world *w, const bool *severed);
/* The rank joins a shrink once its calls have ended. */
void world_shrink(world *w, int32_t rank);

/* ---- Between the simulator's own files ---- */

void world_schedule(world *w, event e);
event world_take_event(world *w);
void world_wake(world *w, int32_t rank, plait_time when);
/* How long a dial across a cut takes to fail, and a connection across one to break. */
plait_time world_dial_patience(const world *w);
plait_time world_silence(world *w);

void memory_links_open(simulated_rank *dialler, plait_port_kind kind, simulated_rank *other);
/* Ends the links of a rank that has died or left. */
void memory_links_end(simulated_rank *gone);
void memory_links_cut(world *w);

void memory_wire_send(void *rank, int32_t to, const void *notice, size_t size);
void memory_wire_deliver(world *w, const event *e);
void memory_wire_report_end(world *w, const event *e);
void memory_wires_end(world *w, int32_t dead);
void memory_wires_cut(world *w);

#endif
