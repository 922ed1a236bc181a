/* Turns connections into links, and ranks of the job into ranks of communicators. */
#include "comm/dispatch.h"

#include <stdlib.h>

#include "base/descriptor.h"
#include "progress/background.h"
#include "shm/shm_link.h"
#include "tcp/tcp_link.h"

/* The communicator, if this process has it and it holds that peer. */
static plait_comm *find(const plait_context *context, uint64_t id, int32_t peer) {
  plait_comm *comm = context->comms;
  while (comm && comm->id != id) comm = comm->next;
  return comm && comm->rank_of[peer] >= 0 ? comm : NULL;
}

static void fail_with(plait_comm *comm, int32_t rank, plait_status status, const char *message) {
  plait_monitor_fail(&comm->monitor, status, "%s cannot connect with %s: %s",
                     plait_monitor_name(&comm->monitor, comm->rank).text,
                     plait_monitor_name(&comm->monitor, rank).text, message);
}

/* ---- Data links ---- */

const char *plait_dispatch_transport(const plait_comm *comm, int32_t peer) {
  if (peer == comm->rank) return "self";
  if (plait_connection_manager_is_local(comm->context->connections, comm->members[peer]))
    return "shm";
  return comm->context->net_plugin ? "mpi" : "tcp";
}

typedef struct {
  plait_job job;
  int32_t peer;
  plait_connection_id purpose;
} dial_job;

static void run_dial(plait_context *context, plait_job *job) {
  dial_job *dial = PLAIT_CONTAINER(job, dial_job, job);
  plait_comm *comm = find(context, dial->purpose.comm, dial->peer);
  if (comm && comm->attached) {
    int segment = -1;
    plait_status status = plait_connection_manager_is_local(context->connections, dial->peer)
                              ? plait_shm_link_prepare(&segment)
                              : PLAIT_OK;
    if (status == PLAIT_OK)
      status =
          plait_connection_manager_dial(context->connections, dial->peer, dial->purpose, segment);
    if (status != PLAIT_OK) fail_with(comm, comm->rank_of[dial->peer], status, plait_last_error());
  }
  free(dial);
}

void plait_dispatch_dial(void *user, plait_port_kind kind, int32_t peer) {
  plait_comm *comm = user;
  dial_job *dial = malloc(sizeof *dial);
  if (!dial) {
    fail_with(comm, peer, PLAIT_ERR_NO_MEMORY, "out of memory");
    return;
  }
  uint32_t lane =
      kind == PLAIT_PORT_COLLECTIVE ? PLAIT_CONNECTION_COLLECTIVE : PLAIT_CONNECTION_P2P;
  *dial = (dial_job){.job.run = run_dial, .peer = comm->members[peer], .purpose = {comm->id, lane}};
  plait_context_post(comm->context, &dial->job);
}

static void attach_link(plait_comm *comm, const plait_connection *connection) {
  int32_t rank = comm->rank_of[connection->peer];
  bool collective = connection->id.kind == PLAIT_CONNECTION_COLLECTIVE;
  plait_net_plugin *net_plugin = comm->context->net_plugin;
  plait_link *link = NULL;
  plait_status status = PLAIT_OK;
  if (plait_connection_manager_is_local(comm->context->connections, connection->peer)) {
    status = plait_shm_link_open(connection->stream, connection->passed_descriptor,
                                 connection->dialled, &link);
  } else {
    plait_close(connection->passed_descriptor);
    status = plait_tcp_link_open(connection->stream, &link);
    if (status == PLAIT_OK && net_plugin)
      status =
          net_plugin->open_link(net_plugin, comm->id, connection->peer, !collective, link, &link);
  }
  if (status != PLAIT_OK) {
    fail_with(comm, rank, status, plait_last_error());
    return;
  }
  plait_log(comm->context->settings.log, PLAIT_LOG_DEBUG, "rank %d has a %s link with rank %d",
            comm->rank, link->transport->name, rank);
  plait_port_kind mail = connection->dialled ? PLAIT_PORT_OUTBOUND : PLAIT_PORT_INBOUND;
  plait_ports_attach(&comm->ports, collective ? PLAIT_PORT_COLLECTIVE : mail, rank, link);
  plait_lane_ring(collective ? comm->sequence.lane : comm->mailbox.lane);
}

static void on_connected(void *user, const plait_connection *connection) {
  plait_context *context = user;
  uint32_t lane = connection->id.kind;
  plait_comm *comm = find(context, connection->id.comm, connection->peer);
  if (lane != PLAIT_CONNECTION_CONTROL && lane <= PLAIT_CONNECTION_P2P && comm && comm->attached) {
    attach_link(comm, connection);
    return;
  }
  plait_stream stream = connection->stream;
  plait_close(connection->passed_descriptor);
  if (lane == PLAIT_CONNECTION_CONTROL)
    plait_control_channel_connected(context->control, connection);
  else
    plait_stream_close(&stream);
}

static void on_unreachable(void *user, int32_t peer, plait_connection_id purpose,
                           plait_status status, const char *message) {
  plait_context *context = user;
  plait_comm *comm = find(context, purpose.comm, peer);
  if (purpose.kind == PLAIT_CONNECTION_CONTROL)
    plait_control_channel_unreachable(context->control, peer, status, message);
  else if (comm && status == PLAIT_ERR_PEER_LOST)
    plait_monitor_gone(&comm->monitor, comm->rank_of[peer], message);
  else if (comm)
    fail_with(comm, comm->rank_of[peer], status, message);
}

static void on_link_broken(void *user, uint64_t id, int32_t peer, const char *message) {
  plait_comm *comm = find(user, id, peer);
  if (comm) fail_with(comm, comm->rank_of[peer], PLAIT_ERR_SYSTEM, message);
}

/* ---- The control plane ---- */

static bool on_notice(void *user, int32_t peer, uint64_t id, const void *notice, size_t size) {
  plait_comm *comm = find(user, id, peer);
  if (comm &&
      !plait_monitor_receive(&comm->monitor, comm->rank_of[peer], notice, size, plait_now()))
    fail_with(comm, comm->rank_of[peer], PLAIT_ERR_PEER_LOST, "its control messages make no sense");
  if (comm && atomic_exchange(&comm->monitor.nudged, false)) plait_mailbox_drain(&comm->mailbox);
  return comm != NULL;
}

static void on_forgotten(void *user, int32_t peer, uint64_t id) {
  plait_comm *comm = find(user, id, peer);
  if (comm) plait_monitor_gone(&comm->monitor, comm->rank_of[peer], NULL);
}

static void tell_of_end(plait_comm *comm, int32_t rank, plait_channel_state state,
                        const char *reason) {
  if (state == PLAIT_CHANNEL_DEAD) plait_monitor_died(&comm->monitor, rank);
  if (state == PLAIT_CHANNEL_LEFT) plait_monitor_gone(&comm->monitor, rank, reason);
}

static void on_ended(void *user, int32_t peer, plait_channel_state state, const char *reason) {
  for (plait_comm *comm = ((plait_context *)user)->comms; comm; comm = comm->next)
    if (comm->rank_of[peer] >= 0) tell_of_end(comm, comm->rank_of[peer], state, reason);
}

static void on_failed(void *user, int32_t peer, plait_status status, const char *message) {
  for (plait_comm *comm = ((plait_context *)user)->comms; comm; comm = comm->next)
    if (comm->rank_of[peer] >= 0) fail_with(comm, comm->rank_of[peer], status, message);
}

/* ---- Coming and going ---- */

static plait_status open_net_plugin(plait_context *context, const plait_plugin *plugin) {
  plait_status status = plugin->open_net_plugin(plugin->user, &context->loop, &context->net_plugin);
  if (status != PLAIT_OK) return status;
  context->net_plugin->failed = on_link_broken;
  context->net_plugin->user = context;
  return PLAIT_OK;
}

plait_status plait_dispatch_open(plait_context *context, const plait_plugin *plugin) {
  plait_status status = plait_connection_manager_open(
      &context->loop, &context->peers, &context->settings,
      (plait_connection_manager_callbacks){context, on_connected, on_unreachable},
      &context->connections);
  if (status == PLAIT_OK && context->settings.transport == PLAIT_TRANSPORT_MPI)
    status = open_net_plugin(context, plugin);
  if (status != PLAIT_OK) return status;
  return plait_control_channel_open(
      &context->loop, context->connections, context->peers.size,
      (plait_control_channel_callbacks){context, on_notice, on_forgotten, on_ended, on_failed},
      &context->control);
}

plait_status plait_dispatch_add(void *argument) {
  plait_comm *comm = argument;
  plait_context *context = comm->context;
  plait_status status = plait_background_attach(&context->loop, comm->sequence.lane);
  if (status == PLAIT_OK) status = plait_background_attach(&context->loop, comm->mailbox.lane);
  if (status != PLAIT_OK) {
    plait_dispatch_detach(comm);
    return status;
  }
  comm->attached = true;
  comm->next = context->comms;
  context->comms = comm;
  for (int32_t rank = 0; rank < comm->size; rank++)
    tell_of_end(comm, rank, plait_control_channel_state(context->control, comm->members[rank]),
                NULL);
  return PLAIT_OK;
}

plait_status plait_dispatch_detach(void *argument) {
  plait_comm *comm = argument;
  comm->attached = false;
  plait_connection_manager_cancel(comm->context->connections, comm->id);
  plait_background_detach(comm->sequence.lane);
  plait_background_detach(comm->mailbox.lane);
  return PLAIT_OK;
}

plait_status plait_dispatch_remove(void *argument) {
  plait_comm *comm = argument, **place = &comm->context->comms;
  while (*place != comm) place = &(*place)->next;
  *place = comm->next;
  return PLAIT_OK;
}
