/* Puts a communicator together, and takes it apart. */
#include "comm/comm.h"

#include <stdio.h>
#include <stdlib.h>

#include "comm/dispatch.h"
#include "progress/waiting.h"

#define LONGEST_PAUSE (50 * PLAIT_MILLISECOND)

/* ---- What the monitor needs ---- */

static void send_notice(void *user, int32_t rank, const void *notice, size_t size) {
  const plait_comm *comm = user;
  plait_control_channel_send(comm->context->control, comm->members[rank], comm->id, notice, size);
}

static void flush_notices(void *user) {
  plait_control_channel_flush(((plait_comm *)user)->context->control);
}

static void on_change(void *user) {
  plait_comm *comm = user;
  if (comm->monitor.status != PLAIT_OK && !comm->logged_failure) {
    comm->logged_failure = true;
    plait_log(comm->context->settings.log, PLAIT_LOG_ERROR, "%s", comm->monitor.message);
  }
  plait_lane_ring(comm->sequence.lane);
  plait_lane_ring(comm->mailbox.lane);
}

static void locate(void *user, int32_t rank, char *text, size_t capacity) {
  const plait_comm *comm = user;
  const plait_peer_entry *member = &comm->context->peers.entries[comm->members[rank]];
  (void)snprintf(text, capacity, "%s, pid %d", member->hostname, member->pid);
}

/* ---- Opening ---- */

plait_status plait_comm_assemble(plait_comm *comm, const uint64_t *hosts, bool networked,
                                 plait_time timeout, plait_monitor_hooks hooks,
                                 void (*dial)(void *user, plait_port_kind kind, int32_t peer)) {
  const plait_settings *settings = &comm->context->settings;
  int32_t size = comm->size;
  plait_executor_init(&comm->sequence.executor, &comm->ports, &comm->monitor, &comm->by_hosts,
                      &comm->by_runs, comm->context->regions);
  comm->mailbox.ports = &comm->ports;
  comm->mailbox.monitor = &comm->monitor;
  plait_status status = plait_monitor_init(&comm->monitor, comm->rank, size, timeout, hooks);
  if (status == PLAIT_OK)
    status = plait_ports_init(&comm->ports, comm->rank, size, dial, hooks.user);
  if (status == PLAIT_OK)
    status = plait_planner_init(&comm->by_hosts, hosts, size, false, networked);
  if (status == PLAIT_OK) status = plait_planner_init(&comm->by_runs, hosts, size, true, networked);
  if (status == PLAIT_OK)
    status = plait_lane_create(&plait_sequence_work, &comm->sequence, PLAIT_EXECUTOR_WAITS,
                               &comm->monitor, settings, &comm->sequence.lane);
  if (status == PLAIT_OK)
    status = plait_lane_create(&plait_mailbox_work, &comm->mailbox, 2 * size, &comm->monitor,
                               settings, &comm->mailbox.lane);
  return status;
}

void plait_comm_disassemble(plait_comm *comm) {
  plait_lane_release(comm->sequence.lane);
  plait_lane_release(comm->mailbox.lane);
  plait_executor_free(&comm->sequence.executor);
  plait_mailbox_free(&comm->mailbox);
  plait_ports_free(&comm->ports);
  plait_monitor_free(&comm->monitor);
  plait_planner_free(&comm->by_hosts);
  plait_planner_free(&comm->by_runs);
}

static void equip(plait_comm *comm, plait_lane *lane, const char *what) {
  lane->ranks_share_cores = comm->context->ranks_share_cores;
  if (!comm->context->trace) return;
  char name[80];
  (void)snprintf(name, sizeof name, "%s, as rank %d of %d", what, comm->rank, comm->size);
  lane->trace = comm->context->trace;
  lane->track = plait_trace_add_track(lane->trace, name);
}

static plait_status assemble_from_roster(plait_comm *comm, plait_time timeout) {
  const plait_peer_table *peers = &comm->context->peers;
  uint64_t *hosts = malloc((size_t)comm->size * sizeof *hosts);
  comm->rank_of = malloc((size_t)peers->size * sizeof *comm->rank_of);
  plait_status status = hosts && comm->rank_of ? PLAIT_OK : plait_fail_memory("the list of ranks");
  if (status == PLAIT_OK) {
    bool networked = comm->context->settings.transport == PLAIT_TRANSPORT_TCP;
    for (int32_t rank = 0; rank < peers->size; rank++) comm->rank_of[rank] = -1;
    for (int32_t rank = 0; rank < comm->size; rank++) {
      comm->rank_of[comm->members[rank]] = rank;
      hosts[rank] = peers->entries[comm->members[rank]].host;
      networked |= hosts[rank] != hosts[0];
    }
    comm->rank = comm->rank_of[peers->rank];
    plait_monitor_hooks hooks = {comm, send_notice, flush_notices, on_change, locate};
    status = plait_comm_assemble(comm, hosts, networked, timeout, hooks, plait_dispatch_dial);
  }
  free(hosts);
  if (status == PLAIT_OK) {
    equip(comm, comm->sequence.lane, "collectives");
    equip(comm, comm->mailbox.lane, "send and recv");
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
  plait_status status = assemble_from_roster(comm, timeout);
  if (status == PLAIT_OK) status = plait_context_call(context, plait_dispatch_add, comm);
  if (status == PLAIT_OK)
    *opened = comm;
  else
    free_comm(comm);
  return status;
}

bool plait_comm_pause(plait_comm *comm, plait_time began) {
  plait_time waited = plait_now() - began;
  plait_monitor_nap(&comm->monitor, PLAIT_MIN(100 * PLAIT_MICROSECOND + waited / 4, LONGEST_PAUSE));
  return !plait_waiting_check_interrupt(comm->sequence.lane);
}

plait_status plait_comm_settle(plait_comm *comm) {
  plait_time began = plait_now();
  plait_status status = PLAIT_OK;
  plait_monitor_start(&comm->monitor);
  while (!plait_monitor_settled(&comm->monitor, began, plait_now(), &status))
    if (!plait_comm_pause(comm, began)) return plait_fail(PLAIT_ERR_ABORTED, "interrupted");
  return status;
}

plait_status plait_comm_open_job(const plait_config *config, const plait_plugin *plugin,
                                 plait_comm **opened) {
  plait_context *context = NULL;
  plait_status status = plait_context_create(config, plugin, &context);
  if (status != PLAIT_OK) return status;
  int32_t size = context->peers.size, *members = malloc((size_t)size * sizeof *members);
  for (int32_t rank = 0; members && rank < size; rank++) members[rank] = rank;
  plait_comm *comm = NULL;
  status = plait_comm_open(context, 1, members, size, context->settings.timeout, &comm);
  if (status == PLAIT_OK) status = plait_context_start(context);
  if (status == PLAIT_OK) status = plait_comm_settle(comm);
  if (status == PLAIT_OK) {
    plait_log(context->settings.log, PLAIT_LOG_INFO,
              "rank %d of %d on %d host(s), launcher %s, %s kernels", comm->rank, size,
              comm->by_hosts.topology.host_count, context->peers.launcher,
              plait_isa_name(context->isa));
    *opened = comm;
  } else {
    plait_comm_discard(comm);
  }
  plait_context_release(context);
  return status;
}

/* ---- Closing ---- */

plait_status plait_comm_close(plait_comm *comm) {
  plait_lane_close(comm->sequence.lane);
  plait_lane_close(comm->mailbox.lane);
  if (comm->sequence.lane->reported || comm->mailbox.lane->reported) comm->monitor.reported = true;
  plait_context_call(comm->context, plait_dispatch_detach, comm);
  plait_departure departure = {.began = plait_now()};
  plait_status status = PLAIT_OK;
  while (!plait_monitor_depart(&comm->monitor, &departure,
                               plait_ports_close_delivered(&comm->ports), plait_now(), &status))
    plait_comm_pause(comm, departure.began);
  plait_context_call(comm->context, plait_dispatch_remove, comm);
  if (comm->context->trace) plait_trace_flush(comm->context->trace);
  free_comm(comm);
  return status;
}

void plait_comm_discard(plait_comm *comm) {
  if (!comm) return;
  plait_error_text cause = plait_error_keep();
  plait_comm_close(comm);
  plait_error_set("%s", cause.text);
}
