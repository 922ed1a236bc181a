/* Turns connections into links, and ranks of the job into ranks of communicators. */
#include "comm/routing.h"

#include <stdlib.h>

#include "base/descriptor.h"
#include "engine/background.h"
#include "shm/shm_link.h"
#include "tcp/tcp_link.h"

/* The communicator, if this process has it and it holds that peer. */
static plait_comm *find(const plait_node *node, uint64_t id, int32_t peer) {
  plait_comm *comm = node->comms;
  while (comm && comm->id != id) comm = comm->next;
  return comm && comm->rank_of[peer] >= 0 ? comm : NULL;
}

static void fail_with(plait_comm *comm, int32_t rank, plait_status status, const char *message) {
  plait_monitor_fail(&comm->monitor, status, "%s cannot connect with %s: %s",
                     plait_monitor_name(&comm->monitor, comm->rank).text,
                     plait_monitor_name(&comm->monitor, rank).text, message);
}

/* ---- Data links ---- */

const char *plait_routing_transport(const plait_comm *comm, int32_t peer) {
  if (peer == comm->rank) return "self";
  if (plait_switchboard_is_local(comm->node->switchboard, comm->members[peer])) return "shm";
  return comm->node->carrier ? "mpi" : "tcp";
}

typedef struct {
  plait_job job;
  int32_t peer;
  plait_purpose purpose;
} dial_job;

static void run_dial(plait_node *node, plait_job *job) {
  dial_job *dial = PLAIT_CONTAINER(job, dial_job, job);
  plait_comm *comm = find(node, dial->purpose.comm, dial->peer);
  if (comm && comm->attached) {
    int segment = -1;
    plait_status status = plait_switchboard_is_local(node->switchboard, dial->peer)
                              ? plait_shm_link_prepare(&segment)
                              : PLAIT_OK;
    if (status == PLAIT_OK)
      status = plait_switchboard_dial(node->switchboard, dial->peer, dial->purpose, segment);
    if (status != PLAIT_OK) fail_with(comm, comm->rank_of[dial->peer], status, plait_last_error());
  }
  free(dial);
}

void plait_routing_dial(void *user, plait_port_kind kind, int32_t peer) {
  plait_comm *comm = user;
  dial_job *dial = malloc(sizeof *dial);
  if (!dial) {
    fail_with(comm, peer, PLAIT_ERR_NO_MEMORY, "out of memory");
    return;
  }
  uint32_t lane = kind == PLAIT_PORT_COLLECTIVE ? PLAIT_LANE_COLLECTIVE : PLAIT_LANE_MAIL;
  *dial = (dial_job){.job.run = run_dial, .peer = comm->members[peer], .purpose = {comm->id, lane}};
  plait_node_post(comm->node, &dial->job);
}

static void attach_link(plait_comm *comm, const plait_connection *connection) {
  int32_t rank = comm->rank_of[connection->peer];
  bool collective = connection->purpose.lane == PLAIT_LANE_COLLECTIVE;
  plait_carrier *carrier = comm->node->carrier;
  plait_link *link = NULL;
  plait_status status = PLAIT_OK;
  if (plait_switchboard_is_local(comm->node->switchboard, connection->peer)) {
    status =
        plait_shm_link_open(connection->stream, connection->parcel, connection->dialled, &link);
  } else {
    plait_close(connection->parcel);
    status = plait_tcp_link_open(connection->stream, &link);
    if (status == PLAIT_OK && carrier)
      status = carrier->open_link(carrier, comm->id, connection->peer, !collective, link, &link);
  }
  if (status != PLAIT_OK) {
    fail_with(comm, rank, status, plait_last_error());
    return;
  }
  plait_log(comm->node->settings.log, PLAIT_LOG_DEBUG, "rank %d has a %s link with rank %d",
            comm->rank, link->transport->name, rank);
  plait_port_kind mail = connection->dialled ? PLAIT_PORT_OUTBOUND : PLAIT_PORT_INBOUND;
  plait_ports_attach(&comm->ports, collective ? PLAIT_PORT_COLLECTIVE : mail, rank, link);
  plait_lane_ring(collective ? comm->sequence.lane : comm->mailbox.lane);
}

static void on_connected(void *user, const plait_connection *connection) {
  plait_node *node = user;
  uint32_t lane = connection->purpose.lane;
  plait_comm *comm = find(node, connection->purpose.comm, connection->peer);
  if (lane != PLAIT_LANE_CONTROL && lane <= PLAIT_LANE_MAIL && comm && comm->attached) {
    attach_link(comm, connection);
    return;
  }
  plait_stream stream = connection->stream;
  plait_close(connection->parcel);
  if (lane == PLAIT_LANE_CONTROL)
    plait_wires_connected(node->wires, connection);
  else
    plait_stream_close(&stream);
}

static void on_unreachable(void *user, int32_t peer, plait_purpose purpose, plait_status status,
                           const char *message) {
  plait_node *node = user;
  plait_comm *comm = find(node, purpose.comm, peer);
  if (purpose.lane == PLAIT_LANE_CONTROL)
    plait_wires_unreachable(node->wires, peer, status, message);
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

static void tell_of_end(plait_comm *comm, int32_t rank, plait_wire_state state,
                        const char *reason) {
  if (state == PLAIT_WIRE_DEAD) plait_monitor_died(&comm->monitor, rank);
  if (state == PLAIT_WIRE_GONE) plait_monitor_gone(&comm->monitor, rank, reason);
}

static void on_ended(void *user, int32_t peer, plait_wire_state state, const char *reason) {
  for (plait_comm *comm = ((plait_node *)user)->comms; comm; comm = comm->next)
    if (comm->rank_of[peer] >= 0) tell_of_end(comm, comm->rank_of[peer], state, reason);
}

static void on_failed(void *user, int32_t peer, plait_status status, const char *message) {
  for (plait_comm *comm = ((plait_node *)user)->comms; comm; comm = comm->next)
    if (comm->rank_of[peer] >= 0) fail_with(comm, comm->rank_of[peer], status, message);
}

/* ---- Coming and going ---- */

static plait_status open_carrier(plait_node *node, const plait_guest *guest) {
  plait_status status = guest->open_carrier(guest->user, &node->loop, &node->carrier);
  if (status != PLAIT_OK) return status;
  node->carrier->failed = on_link_broken;
  node->carrier->user = node;
  return PLAIT_OK;
}

plait_status plait_routing_open(plait_node *node, const plait_guest *guest) {
  plait_status status = plait_switchboard_open(
      &node->loop, &node->roster, &node->settings,
      (plait_switchboard_callbacks){node, on_connected, on_unreachable}, &node->switchboard);
  if (status == PLAIT_OK && node->settings.transport == PLAIT_TRANSPORT_MPI)
    status = open_carrier(node, guest);
  if (status != PLAIT_OK) return status;
  return plait_wires_open(
      &node->loop, node->switchboard, node->roster.size,
      (plait_wires_callbacks){node, on_notice, on_forgotten, on_ended, on_failed}, &node->wires);
}

plait_status plait_routing_add(void *argument) {
  plait_comm *comm = argument;
  plait_node *node = comm->node;
  plait_status status = plait_background_attach(&node->loop, comm->sequence.lane);
  if (status == PLAIT_OK) status = plait_background_attach(&node->loop, comm->mailbox.lane);
  if (status != PLAIT_OK) {
    plait_routing_detach(comm);
    return status;
  }
  comm->attached = true;
  comm->next = node->comms;
  node->comms = comm;
  for (int32_t rank = 0; rank < comm->size; rank++)
    tell_of_end(comm, rank, plait_wires_state(node->wires, comm->members[rank]), NULL);
  return PLAIT_OK;
}

plait_status plait_routing_detach(void *argument) {
  plait_comm *comm = argument;
  comm->attached = false;
  plait_switchboard_cancel(comm->node->switchboard, comm->id);
  plait_background_detach(comm->sequence.lane);
  plait_background_detach(comm->mailbox.lane);
  return PLAIT_OK;
}

plait_status plait_routing_remove(void *argument) {
  plait_comm *comm = argument, **place = &comm->node->comms;
  while (*place != comm) place = &(*place)->next;
  *place = comm->next;
  return PLAIT_OK;
}
