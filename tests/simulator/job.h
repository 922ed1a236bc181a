/* A whole job in one thread: the real argument checks, work queues, executor and control plane over
 * an in-memory transport, with a simulated clock. */
#ifndef TESTS_SIMULATOR_JOB_H
#define TESTS_SIMULATOR_JOB_H

#include "api/arguments.h"

/* What a message costs: `overhead` of its sender's time, its bytes at `bytes_per_us` on the
 * sender's and the receiver's link, which a host's ranks share, and `latency` on the way. */
typedef struct {
  plait_time latency, overhead;
  double bytes_per_us;
} cost_model;

static inline plait_time cost_of_bytes(const cost_model *model, size_t bytes) {
  return (plait_time)((double)bytes / model->bytes_per_us * PLAIT_MICROSECOND);
}

typedef struct {
  int32_t size;
  const uint64_t *hosts; /* by rank; NULL: a host each */
  const char *shape;     /* in place of those two, as tools/info/shape.h reads it */
  uint64_t seed; /* other than 0: random delays, and links that hold as little as one message */
  plait_time timeout;  /* 0: a minute */
  bool still_creating; /* job_create returns before any rank has greeted its neighbours */
  bool without_data;   /* messages take their time, but their bytes are not copied */
} job_options;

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
typedef enum { LEFT_OUT, COUNTED_IN, COUNTED_BUT_LOST } membership;

typedef struct {
  plait_comm comm;
  struct simulated_job *job;
  rank_state state;
  rank_stage stage;
  plait_time entered[STAGE_COUNT]; /* or 0 */
  uint32_t side;                   /* equal for ranks that no partition has parted */
  bool woken;
  plait_time busy_until, catches_up, alarm, finished, resumes;
  plait_stall stalls[2];
  int32_t links, network_links;
  size_t link_buffer_bytes; /* the longest message that each link has brought, added up */
  plait_request *requests[MOST_REQUESTS];
  int32_t request_count;
  plait_request drain;  /* it is `internal` once it has been used */
  bool shrinks, leaves; /* once its calls have ended; once it has shrunk */
  plait_consensus_state consensus;
  membership *memberships; /* by rank, if its shrink succeeded */
  plait_departure departure;
  int32_t answers_delivered; /* of its own, to whichever rank began a survey */
} simulated_rank;

typedef enum {
  EVENT_WAKE,
  EVENT_ALARM,
  EVENT_RESUME,
  EVENT_DIAL,
  EVENT_REFUSED,
  EVENT_ARENA,
  EVENT_CONTROL_MESSAGES,
  EVENT_CONNECTION_ENDS
} event_kind;

typedef struct {
  plait_time time;
  uint64_t order;
  event_kind kind;
  int32_t rank, from;
  plait_link_kind link_kind;
  struct batch *batch;
} event;

/* One direction of a control connection. */
typedef struct {
  plait_time arrival;  /* of the last messages sent, or 0 */
  struct batch *batch; /* those, while they are on their way */
  bool heard;          /* some have arrived */
  bool lost;           /* no more will */
  bool ending;         /* the sender is going to learn that the connection is over */
} control_connection;

typedef struct simulated_job {
  job_options options;
  cost_model memory, network;
  uint64_t random;
  plait_time now;
  plait_context context;
  simulated_rank *ranks;
  plait_time *uplink_free, *downlink_free; /* by host */
  uint64_t *uplink_bytes;                  /* by host */
  size_t shortest_message;         /* of collectives on the network, but for their last chunks */
  char *nowhere;                   /* stands for the data of a job without any */
  struct memory_arena *arenas;     /* by position */
  control_connection *connections; /* by sender and receiver */
  int32_t shrink_steps;            /* how often a rank has joined or decided */
  event *events;
  size_t event_count, event_capacity;
  uint64_t events_made;
  plait_wait_entry *entries;
  plait_awaited *awaited;
} simulated_job;

/* The value of an environment variable, or `usual` if it is not set. */
int32_t number_from(const char *variable, int32_t usual);

simulated_job *job_create(job_options options);
void job_destroy(simulated_job *job);
/* Short messages, and the algorithms for long tensors from a few bytes on, put many chunks and
 * every algorithm into tensors that are quick to check. Each row of the table takes `row_bytes`
 * more. */
void job_shorten_messages(simulated_job *job, uint64_t message_bytes, uint64_t row_bytes);
/* A number below `bound`, from the seed. */
uint64_t job_random(simulated_job *job, uint64_t bound);

/* Queue calls behind a rank's earlier ones. The requests live until job_forget_requests. */
plait_request *job_collective(simulated_job *job, int32_t rank, plait_arguments arguments);
plait_request *job_p2p(simulated_job *job, int32_t rank, const DLTensor *tensor,
                       plait_p2p_call call);
plait_request *job_sendrecv(simulated_job *job, int32_t rank, const DLTensor *in,
                            plait_p2p_call send, const DLTensor *out, plait_p2p_call receive);
void job_forget_requests(simulated_job *job);
/* For the request of a plait_p2p_request that the caller has filled in, and keeps. */
void job_admit_p2p(simulated_job *job, int32_t rank, plait_request *request);

/* Until nothing more will happen, or for `duration`. */
void job_run(simulated_job *job, plait_time duration);

/* One event, unless there is none until `end`. */
bool job_advance(simulated_job *job, plait_time end);

void job_kill(simulated_job *job, int32_t rank);
void job_stop(simulated_job *job, int32_t rank, plait_time until);
/* From now on nothing passes between the ranks that are marked and the others, and nobody is told.
 */
void job_partition(simulated_job *job, const bool *isolated);
/* The rank joins a shrink once its calls have ended. */
void job_shrink(simulated_job *job, int32_t rank);

/* As plait-status has a rank do, unless that rank is not running. */
void job_survey(simulated_job *job, int32_t rank, uint64_t id);

/* ---- Between the simulator's own files ---- */

void job_schedule(simulated_job *job, event e);
event job_take_event(simulated_job *job);
void job_wake(simulated_job *job, int32_t rank, plait_time when);
/* The rank's processor works for that long, after what it has to do already. */
void job_keep_busy(simulated_rank *rank, plait_time duration);
/* A random delay of some latencies, in a job with a seed. */
plait_time job_jitter(simulated_job *job, const cost_model *model);
/* Does what plait_p2p_drain has a progress thread do. */
void job_drain(simulated_rank *self);
/* How long a dial across a partition takes to fail, and a connection across one to break. */
plait_time job_connect_timeout(const simulated_job *job);
plait_time job_time_to_break(simulated_job *job);

void memory_links_open(simulated_rank *dialler, plait_link_kind kind, simulated_rank *other);
/* Ends the links of a rank that has died or left. */
void memory_links_end(simulated_rank *gone);
void memory_links_partition(simulated_job *job);

void memory_arena_create(void *first_rank);
void memory_arena_open(simulated_rank *rank);
void memory_arena_leave(simulated_rank *rank);
void memory_arenas_free(simulated_job *job);

void control_connection_send(void *rank, int32_t to, const void *message, size_t size);
void control_connection_deliver(simulated_job *job, const event *e);
void control_connection_report_end(simulated_job *job, const event *e);
void control_connections_end(simulated_job *job, int32_t dead);
void control_connections_partition(simulated_job *job);

#endif
