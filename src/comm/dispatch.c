/* Turns connections into links, and ranks of the job into ranks of communicators. */
#include "comm/dispatch.h"

#include <stdlib.h>

#include "base/descriptor.h"
#include "base/running_time.h"
#include "comm/arena_setup.h"
#include "comm/survey_server.h"
#include "shm/shm_link.h"
#include "tcp/tcp_link.h"

/* The communicator, if this process has it and it holds that peer. */
static plait_comm *find(const plait_context *context, uint64_t id, int32_t peer) {
  PLAIT_ASSERT(plait_control_thread_is_current(context->control_thread));
  plait_comm *comm = context->comms;
  while (comm && comm->id != id) comm = comm->next;
  return comm && comm->rank_of[peer] >= 0 ? comm : NULL;
}

static void fail_with(plait_comm *comm, int32_t rank, plait_status status, const char *message) {
  plait_control_fail(&comm->control, status, "%s cannot connect with %s: %s",
                     plait_control_own_name(&comm->control).text,
                     plait_control_rank_name(&comm->control, rank).text, message);
}

/* ---- Data links ---- */

const char *plait_dispatch_transport(const plait_comm *comm, int32_t peer) {
  if (peer == comm->rank) return "self";
  if (plait_connection_manager_is_local(comm->context->connections, comm->members[peer]))
    return "shm";
  return comm->context->net_plugin ? "mpi" : "tcp";
}

typedef struct {
  plait_task task;
  plait_context *context;
  int32_t peer;
  plait_connection_id id;
} dial_task;

static void run_dial(plait_task *task) {
  dial_task *dial = PLAIT_CONTAINER(task, dial_task, task);
  plait_connection_manager *connections = dial->context->connections;
  plait_comm *comm = find(dial->context, dial->id.comm, dial->peer);
  if (comm && comm->accepts_links) {
    int32_t rank = comm->rank_of[dial->peer];
    int segment = -1;
    bool needs_segment = plait_link_table_dials(&comm->links, rank) &&
                         plait_connection_manager_is_local(connections, dial->peer);
    plait_status status = needs_segment ? plait_shm_link_prepare(&segment) : PLAIT_OK;
    plait_address_choice choice = {
        .address = plait_rail_finder_fastest(dial->context->rail_finder, dial->peer)};
    if (status == PLAIT_OK)
      status = plait_connection_manager_dial_at(connections, dial->peer, dial->id, segment, choice);
    if (status != PLAIT_OK) fail_with(comm, rank, status, plait_last_error());
  }
  free(dial);
}

void plait_dispatch_connect(void *user, plait_link_kind kind, int32_t peer) {
  plait_comm *comm = user;
  dial_task *dial = malloc(sizeof *dial);
  if (!dial) {
    fail_with(comm, peer, PLAIT_ERR_NO_MEMORY, "out of memory");
    return;
  }
  *dial = (dial_task){
      .task.run = run_dial,
      .context = comm->context,
      .peer = comm->members[peer],
      .id = {.comm = comm->id,
             .kind = kind == PLAIT_P2P_LINK ? PLAIT_CONNECTION_P2P : PLAIT_CONNECTION_COLLECTIVE}};
  plait_control_thread_post(comm->context->control_thread, &dial->task);
}

static int32_t count_local_ranks(const plait_comm *comm) {
  const plait_topology *topology = &comm->executor.planner.topology;
  return plait_topology_ranks_on(topology, topology->host_of[comm->rank]);
}

static void open_link(plait_comm *comm, plait_link_kind kind, const plait_connection *connection) {
  int32_t rank = comm->rank_of[connection->peer];
  bool p2p = kind == PLAIT_P2P_LINK;
  plait_net_plugin *net_plugin = comm->context->net_plugin;
  plait_link *link = NULL;
  plait_status status = PLAIT_OK;
  if (plait_connection_manager_is_local(comm->context->connections, connection->peer)) {
    status = plait_shm_link_open(connection->stream, connection->passed_descriptor,
                                 connection->dialled, &link);
    if (status == PLAIT_OK && p2p) plait_shm_link_use_for_p2p(link, count_local_ranks(comm));
  } else {
    plait_close(connection->passed_descriptor);
    status = plait_tcp_link_open(connection->stream, &link);
    if (status == PLAIT_OK && net_plugin)
      status = net_plugin->open_link(net_plugin, comm->id, connection->peer, p2p, link, &link);
    else if (status == PLAIT_OK && connection->dialled)
      plait_rail_finder_add_link(comm->context->rail_finder, connection);
  }
  if (status != PLAIT_OK) {
    fail_with(comm, rank, status, plait_last_error());
    return;
  }
  plait_log(comm->context->settings.log, PLAIT_LOG_DEBUG, "rank %d has a %s link with rank %d",
            comm->rank, link->transport->name, rank);
  plait_link_table_insert(&comm->links, kind, rank, link);
  plait_work_queue_wake(p2p ? comm->p2p.queue : comm->executor.queue);
}

/* False if the link does not take the connection. */
static bool add_rail(plait_comm *comm, plait_link_kind kind, const plait_connection *connection) {
  int32_t rank = comm->rank_of[connection->peer];
  plait_link *link = plait_link_table_find(&comm->links, kind, rank);
  if (!link || !plait_rail_finder_can_spare(connection->stream.descriptor) ||
      !plait_tcp_link_add_rail(link, connection->stream, connection->id.rail))
    return false;
  plait_close(connection->passed_descriptor);
  plait_address address = plait_address_of_peer(connection->stream.descriptor);
  plait_log(comm->context->settings.log, PLAIT_LOG_DEBUG,
            "rank %d has a further rail with rank %d, at %s", comm->rank, rank,
            plait_address_describe(&address).text);
  plait_work_queue_wake(kind == PLAIT_P2P_LINK ? comm->p2p.queue : comm->executor.queue);
  return true;
}

static void on_connected(void *user, const plait_connection *connection) {
  plait_context *context = user;
  if (connection->id.kind == PLAIT_CONNECTION_CONTROL) {
    plait_close(connection->passed_descriptor);
    plait_control_channel_connected(context->control_channel, connection);
    return;
  }
  if (connection->id.kind == PLAIT_CONNECTION_PROBE) {
    plait_close(connection->passed_descriptor);
    plait_rail_finder_connected(context->rail_finder, connection);
    return;
  }
  plait_comm *comm = find(context, connection->id.comm, connection->peer);
  if (comm && comm->accepts_links && connection->id.kind <= PLAIT_CONNECTION_P2P) {
    int32_t rank = comm->rank_of[connection->peer];
    plait_link_kind kind =
        connection->id.kind == PLAIT_CONNECTION_P2P ? PLAIT_P2P_LINK : PLAIT_COLLECTIVE_LINK;
    if (connection->id.rail.number > 0) {
      if (add_rail(comm, kind, connection)) return;
    } else if (connection->dialled == plait_link_table_dials(&comm->links, rank)) {
      open_link(comm, kind, connection);
      return;
    } else if (!connection->dialled && rank != comm->rank) {
      /* A connection from the lower rank only asks the higher one to dial. */
      plait_link_table_find_or_connect(&comm->links, kind, rank);
    }
  }
  plait_stream stream = connection->stream;
  plait_stream_close(&stream);
  if (comm && comm->accepts_links && connection->id.kind == PLAIT_CONNECTION_ARENA)
    plait_arena_setup_connected(comm, comm->rank_of[connection->peer], connection->dialled,
                                connection->passed_descriptor);
  else
    plait_close(connection->passed_descriptor);
}

static void on_unreachable(void *user, int32_t peer, plait_connection_id id, plait_status status,
                           const char *message) {
  plait_context *context = user;
  plait_comm *comm = find(context, id.comm, peer);
  if (id.kind == PLAIT_CONNECTION_CONTROL)
    plait_control_channel_unreachable(context->control_channel, peer, status, message);
  else if (id.kind == PLAIT_CONNECTION_PROBE || id.rail.number > 0)
    plait_rail_finder_unreachable(context->rail_finder, peer, id, message);
  else if (comm && status == PLAIT_ERR_PEER_LOST)
    plait_control_peer_disconnected(&comm->control, comm->rank_of[peer], message);
  else if (comm)
    fail_with(comm, comm->rank_of[peer], status, message);
}

/* The connection that is waiting may be for any communicator. */
static void on_cannot_accept(void *user, const char *message) {
  for (plait_comm *comm = ((plait_context *)user)->comms; comm; comm = comm->next)
    if (comm->accepts_links && comm->size > 1)
      plait_control_fail(&comm->control, PLAIT_ERR_SYSTEM, "%s %s",
                         plait_control_own_name(&comm->control).text, message);
}

static void on_link_broken(void *user, uint64_t id, int32_t peer, const char *message) {
  plait_comm *comm = find(user, id, peer);
  if (comm) fail_with(comm, comm->rank_of[peer], PLAIT_ERR_SYSTEM, message);
}

/* ---- The control plane ---- */

static bool on_message(void *user, int32_t peer, uint64_t id, const void *message, size_t size) {
  plait_comm *comm = find(user, id, peer);
  if (!comm) return false;
  int32_t rank = comm->rank_of[peer];
  plait_time now = plait_running_time();
  if (plait_survey_receive(&comm->survey, rank, message, size, now)) return true;
  plait_control_receipt receipt = plait_control_receive(&comm->control, rank, message, size, now);
  if (receipt == PLAIT_RECEIVED_MALFORMED)
    fail_with(comm, rank, PLAIT_ERR_PEER_LOST, "its control messages make no sense");
  if (receipt == PLAIT_RECEIVED_DRAIN_REQUEST) plait_p2p_drain(&comm->p2p);
  return true;
}

static void on_unknown_comm(void *user, int32_t peer, uint64_t id) {
  plait_comm *comm = find(user, id, peer);
  if (comm) plait_control_peer_disconnected(&comm->control, comm->rank_of[peer], NULL);
}

static void report_channel_state(plait_comm *comm, int32_t rank, plait_channel_state state,
                                 const char *reason) {
  if (state == PLAIT_CHANNEL_DEAD) plait_control_peer_died(&comm->control, rank);
  if (state == PLAIT_CHANNEL_LEFT) plait_control_peer_disconnected(&comm->control, rank, reason);
}

static void on_ended(void *user, int32_t peer, plait_channel_state state, const char *reason) {
  for (plait_comm *comm = ((plait_context *)user)->comms; comm; comm = comm->next)
    if (comm->rank_of[peer] >= 0) report_channel_state(comm, comm->rank_of[peer], state, reason);
}

static void on_failed(void *user, int32_t peer, plait_status status, const char *message) {
  for (plait_comm *comm = ((plait_context *)user)->comms; comm; comm = comm->next)
    if (comm->rank_of[peer] >= 0) fail_with(comm, comm->rank_of[peer], status, message);
}

/* ---- Opening and closing ---- */

static plait_status open_net_plugin(plait_context *context, const plait_plugin *plugin) {
  plait_status status = plugin->open_net_plugin(
      plugin->user, plait_control_thread_loop(context->control_thread), &context->net_plugin);
  if (status != PLAIT_OK) return status;
  context->net_plugin->failed = on_link_broken;
  context->net_plugin->user = context;
  return PLAIT_OK;
}

plait_status plait_dispatch_open(plait_context *context, const plait_plugin *plugin) {
  plait_status status = plait_connection_manager_open(
      plait_control_thread_loop(context->control_thread), &context->peers, &context->settings,
      (plait_connection_manager_callbacks){context, on_connected, on_unreachable, on_cannot_accept},
      &context->connections);
  if (status == PLAIT_OK)
    status = plait_rail_finder_open(plait_control_thread_loop(context->control_thread),
                                    context->connections, &context->peers, context->settings.log,
                                    &context->rail_finder);
  if (status == PLAIT_OK && context->settings.transport == PLAIT_TRANSPORT_MPI)
    status = open_net_plugin(context, plugin);
  if (status != PLAIT_OK) return status;
  /* A job can do without it, as it must in a sandbox that allows no listener. */
  if (plait_survey_server_add(context) != PLAIT_OK)
    plait_log(context->settings.log, PLAIT_LOG_INFO, "plait-status cannot ask this process: %s",
              plait_last_error());
  return plait_control_channel_open(
      plait_control_thread_loop(context->control_thread), context->connections, context->peers.size,
      context->settings.keepalive,
      (plait_control_channel_callbacks){context, on_message, on_unknown_comm, on_ended, on_failed},
      &context->control_channel);
}

void plait_dispatch_add(void *argument) {
  plait_comm *comm = argument;
  plait_context *context = comm->context;
  comm->accepts_links = true;
  comm->survey = (plait_survey){.control = &comm->control, .hooks = plait_survey_server_hooks};
  comm->next = context->comms;
  context->comms = comm;
  for (int32_t rank = 0; rank < comm->size; rank++)
    report_channel_state(comm, rank,
                         plait_control_channel_state(context->control_channel, comm->members[rank]),
                         NULL);
}

void plait_dispatch_stop_links(void *argument) {
  plait_comm *comm = argument;
  comm->accepts_links = false;
  plait_connection_manager_cancel(comm->context->connections, comm->id);
  plait_rail_finder_cancel(comm->context->rail_finder, comm->id);
}

void plait_dispatch_remove(void *argument) {
  plait_comm *comm = argument, **place = &comm->context->comms;
  while (*place != comm) place = &(*place)->next;
  *place = comm->next;
}
