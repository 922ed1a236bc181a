/* Connects a communicator with its context, and has it join and leave the control plane. */
#include "comm/lifecycle.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/running_time.h"
#include "comm/arena_setup.h"
#include "comm/dispatch.h"
#include "progress/caller.h"

#define LONGEST_PAUSE (PLAIT_LONGEST_SLEEP / 2)

/* ---- The control plane's hooks ---- */

static void send_message(void *user, int32_t rank, const void *message, size_t size) {
  const plait_comm *comm = user;
  plait_control_channel_send(comm->context->control_channel, comm->members[rank], comm->id, message,
                             size);
}

static void flush_messages(void *user) {
  plait_control_channel_flush(((plait_comm *)user)->context->control_channel);
}

static void on_change(void *user) {
  plait_comm *comm = user;
  const plait_sticky_error *error = &comm->control.error;
  if (plait_sticky_error_status(error) != PLAIT_OK && !comm->logged_failure) {
    comm->logged_failure = true;
    plait_log(comm->context->settings.log, PLAIT_LOG_ERROR, "%s",
              plait_sticky_error_message(error));
  }
  plait_work_queue_wake(comm->executor.queue);
  plait_work_queue_wake(comm->p2p.queue);
}

static void locate(void *user, int32_t rank, char *text, size_t capacity) {
  const plait_comm *comm = user;
  const plait_peer_entry *peer = &comm->context->peers.entries[comm->members[rank]];
  (void)snprintf(text, capacity, "%s, pid %d", peer->hostname, peer->pid);
}

/* ---- Opening ---- */

enum { JOB_ID = 1 }; /* of the communicator that holds the whole job */

static void configure_queue(const plait_comm *comm, plait_work_queue *queue, const char *what) {
  plait_backoff_init(&queue->backoff, &plait_system_scheduler, comm->context->ranks_per_core);
  if (!comm->context->trace) return;
  plait_trace_group group = {plait_comm_key(comm), comm->rank, comm->size,
                             comm->id == JOB_ID ? NULL : comm->members};
  queue->trace = comm->context->trace;
  queue->track = plait_trace_add_track(queue->trace, what, group);
}

static plait_status assemble_from_peer_table(plait_comm *comm, plait_time timeout) {
  const plait_peer_table *peers = &comm->context->peers;
  uint64_t *hosts = malloc((size_t)comm->size * sizeof *hosts);
  comm->rank_of = malloc((size_t)peers->size * sizeof *comm->rank_of);
  plait_status status = hosts && comm->rank_of ? PLAIT_OK : plait_fail_memory("the list of ranks");
  if (status == PLAIT_OK) {
    for (int32_t rank = 0; rank < peers->size; rank++) comm->rank_of[rank] = -1;
    for (int32_t rank = 0; rank < comm->size; rank++) {
      comm->rank_of[comm->members[rank]] = rank;
      hosts[rank] = peers->entries[comm->members[rank]].host;
    }
    comm->rank = comm->rank_of[peers->rank];
    plait_control_hooks hooks = {comm, send_message, flush_messages, on_change, locate};
    status = plait_comm_assemble(comm, hosts, timeout, hooks, plait_dispatch_connect,
                                 plait_arena_setup_create);
  }
  free(hosts);
  if (status == PLAIT_OK) {
    configure_queue(comm, comm->executor.queue, "collectives");
    configure_queue(comm, comm->p2p.queue, "send and recv");
  }
  return status;
}

static void free_comm(plait_comm *comm) {
  plait_comm_disassemble(comm);
  free(comm->members);
  free(comm->rank_of);
  plait_context_release(comm->context);
  free(comm);
}

plait_status plait_comm_open(plait_context *context, uint64_t id, int32_t *members, int32_t size,
                             plait_time timeout, plait_comm **opened) {
  plait_comm *comm = members ? calloc(1, sizeof *comm) : NULL;
  if (!comm) {
    free(members);
    return plait_fail_memory("a communicator");
  }
  context->references++;
  comm->context = context;
  comm->id = id | 1;
  comm->members = members;
  comm->size = size;
  plait_status status = assemble_from_peer_table(comm, timeout);
  if (status != PLAIT_OK) {
    free_comm(comm);
    return status;
  }
  plait_control_thread_call(context->control_thread, plait_dispatch_add, comm);
  *opened = comm;
  return PLAIT_OK;
}

bool plait_comm_pause(plait_comm *comm, plait_time began) {
  plait_time waited = plait_running_time() - began;
  comm->paused_since = plait_now() - waited;
  plait_control_sleep(&comm->control,
                      PLAIT_MIN(100 * PLAIT_MICROSECOND + waited / 4, LONGEST_PAUSE));
  comm->paused_since = 0;
  return !plait_caller_check_interrupt(comm->executor.queue);
}

plait_status plait_comm_await_neighbours(plait_comm *comm, plait_time timeout) {
  plait_time began = plait_running_time();
  plait_status status = PLAIT_OK;
  while (!plait_control_join(&comm->control, began, timeout, plait_running_time(), &status))
    if (!plait_comm_pause(comm, began)) return plait_fail(PLAIT_ERR_ABORTED, "interrupted");
  return status;
}

static plait_status open_all_ranks(plait_context *context, plait_comm **comm) {
  int32_t size = context->peers.size, *members = malloc((size_t)size * sizeof *members);
  for (int32_t rank = 0; members && rank < size; rank++) members[rank] = rank;
  return plait_comm_open(context, JOB_ID, members, size, context->settings.timeout, comm);
}

/* It does not wait for its neighbours. */
static plait_status open_with_context(const plait_settings *settings, const plait_plugin *plugin,
                                      const plait_context *predecessor, plait_comm **opened) {
  plait_context *context = NULL;
  plait_status status = plait_context_create(settings, plugin, predecessor, &context);
  if (status != PLAIT_OK) return status;
  /* The communicator exists before the control thread accepts its peers. After a failure, the
   * thread stays paused until what was opened has been closed. */
  plait_control_thread_pause(context->control_thread);
  status = plait_dispatch_open(context, plugin);
  if (status == PLAIT_OK) status = open_all_ranks(context, opened);
  if (status == PLAIT_OK) plait_control_thread_resume(context->control_thread);
  plait_context_release(context);
  return status;
}

plait_status plait_comm_open_grown(const plait_settings *settings, const plait_context *predecessor,
                                   plait_comm **comm) {
  return open_with_context(settings, NULL, predecessor, comm);
}

plait_status plait_comm_open_world(const plait_config *config, const plait_plugin *plugin,
                                   plait_comm **opened) {
  plait_settings settings;
  plait_status status = plait_context_read_settings(config, &settings);
  if (status != PLAIT_OK) return status;
  plait_comm *comm = NULL;
  status = open_with_context(&settings, plugin, NULL, &comm);
  if (status == PLAIT_OK) status = plait_comm_await_neighbours(comm, settings.timeout);
  if (status == PLAIT_OK) {
    plait_log(settings.log, PLAIT_LOG_INFO, "rank %d of %d on %d host(s), launcher %s, %s kernels",
              comm->rank, comm->size, comm->executor.planner.topology.host_count,
              comm->context->peers.launcher, plait_isa_name(comm->context->isa));
    *opened = comm;
  } else {
    plait_comm_discard(comm);
  }
  plait_settings_free(&settings);
  return status;
}

/* ---- Closing ---- */

static plait_status leave_control_plane(plait_comm *comm) {
  plait_departure departure = {.began = plait_running_time()};
  for (plait_status status = PLAIT_OK;; plait_comm_pause(comm, departure.began)) {
    departure.delivered = plait_link_table_close_delivered(&comm->links);
    if (plait_control_leave(&comm->control, &departure, plait_running_time(), &status))
      return status;
  }
}

plait_status plait_comm_close(plait_comm *comm, plait_time own_timeout) {
  plait_context *context = comm->context;
  plait_control_begin_leaving(&comm->control);
  plait_caller_close(comm->executor.queue);
  plait_caller_close(comm->p2p.queue);
  if (own_timeout) plait_control_set_timeout(&comm->control, own_timeout);
  if (comm->executor.queue->error_reported || comm->p2p.queue->error_reported)
    plait_sticky_error_mark_reported(&comm->control.error);
  plait_control_thread_call(context->control_thread, plait_dispatch_stop_links, comm);
  plait_status status = leave_control_plane(comm);
  plait_control_thread_call(context->control_thread, plait_dispatch_remove, comm);
  if (context->trace) plait_trace_flush(context->trace);
  free_comm(comm);
  return status;
}

void plait_comm_discard(plait_comm *comm) {
  if (!comm) return;
  plait_error_text cause = plait_error_keep();
  plait_comm_close(comm, 0);
  plait_error_set("%s", cause.text);
}
