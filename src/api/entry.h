/* What every public call on a communicator does first. */
#ifndef PLAIT_API_ENTRY_H
#define PLAIT_API_ENTRY_H

#include <stdlib.h>

#include "api/timeouts.h"
#include "base/descriptor.h"
#include "comm/comm.h"
#include "progress/caller.h"

/* A forked child has a copy of the memory, but none of the connections, and no threads. */
static inline bool plait_is_inherited(const plait_comm *comm) {
  return comm->context->generation != plait_fork_generation();
}

__attribute__((cold)) plait_status plait_refuse_entry(const plait_comm *comm, const char *function);

static inline plait_status plait_enter(const plait_comm *comm, const char *function, bool blocks) {
  if (comm && !plait_is_inherited(comm) && !(blocks && plait_in_callback())) return PLAIT_OK;
  return plait_refuse_entry(comm, function);
}

/* For a struct that starts with its size. */
plait_status plait_check_struct(const char *function, const char *name, const void *argument,
                                size_t least);

/* Ranks number their collectives, and compare the numbers. One that is refused still takes its
 * sequence number, so that the next is a mismatch unless every rank was refused. This takes it, and
 * keeps the last error. */
void plait_skip_call(plait_comm *comm);

/* As plait_enter, for a call that takes a sequence number also when it is refused. */
static inline plait_status plait_enter_collective(plait_comm *comm, const char *function,
                                                  bool blocks) {
  plait_status status = plait_enter(comm, function, blocks);
  if (status != PLAIT_OK && comm && !plait_is_inherited(comm)) plait_skip_call(comm);
  return status;
}

/* A request is on the heap if the program has asked for a `handle`, and otherwise on the stack. */
static inline void plait_request_prepare(plait_request *request, plait_time timeout,
                                         plait_request **handle) {
  enum { PROGRAM_AND_QUEUE = 2 };
  plait_request_init(request, handle ? PROGRAM_AND_QUEUE : 0);
  request->timeout = timeout;
  if (handle) request->generation = plait_fork_generation();
}

/* `checked` is the result of checking the arguments. If it is PLAIT_OK, this runs or starts the
 * request. It frees the request unless that has been started. */
static inline plait_status plait_request_issue(plait_work_queue *queue, plait_request *request,
                                               plait_status checked, plait_request **handle) {
  if (checked == PLAIT_OK && handle) {
    *handle = request;
    checked = plait_caller_start(queue, request);
    if (checked == PLAIT_OK) return PLAIT_OK;
    *handle = NULL;
  }
  plait_status status = checked == PLAIT_OK ? plait_caller_run_blocking(queue, request) : checked;
  if (request->owned) free(request->owned);
  if (handle) free(request);
  return status;
}

#endif
