/* The public functions that tell about a communicator. */
#include <stdio.h>
#include <stdlib.h>

#include "api/entry.h"
#include "comm/dispatch.h"

int32_t plait_comm_rank(const plait_comm *comm) { return comm ? comm->rank : -1; }

int32_t plait_comm_size(const plait_comm *comm) { return comm ? comm->size : -1; }

const char *plait_comm_error(const plait_comm *comm) {
  if (!comm || plait_sticky_error_status(&comm->control.error) == PLAIT_OK) return NULL;
  return plait_sticky_error_message(&comm->control.error);
}

int32_t plait_comm_failed_ranks(const plait_comm *comm, int32_t *ranks, int32_t capacity) {
  if (!comm || plait_is_inherited(comm)) return 0;
  return plait_control_failed_ranks((plait_control *)&comm->control, ranks, ranks ? capacity : 0);
}

static char *list_addresses(const plait_peer_entry *peer) {
  size_t capacity = PLAIT_MAX_ADDRESSES * (sizeof(plait_address_text) + 1);
  char *text = calloc(1, capacity);
  for (int32_t i = 0; text && i < peer->address_count; i++)
    (void)snprintf(text + strlen(text), capacity - strlen(text), "%s%s", i > 0 ? "," : "",
                   plait_address_describe(&peer->addresses[i]).text);
  return text;
}

static const char *addresses_of(plait_context *context, int32_t rank) {
  plait_mutex_lock(&context->address_texts_lock);
  if (!context->address_texts)
    context->address_texts = calloc((size_t)context->peers.size, sizeof(char *));
  char **texts = context->address_texts;
  if (texts && !texts[rank]) texts[rank] = list_addresses(&context->peers.entries[rank]);
  const char *text = texts ? texts[rank] : NULL;
  plait_mutex_unlock(&context->address_texts_lock);
  return text;
}

plait_status plait_comm_get_peer(const plait_comm *comm, int32_t rank, plait_peer_info *info) {
  plait_status status = plait_enter(comm, __func__, false);
  if (status == PLAIT_OK) status = plait_check_struct(__func__, "info", info, sizeof *info);
  if (status != PLAIT_OK || !info) return status;
  if (rank < 0 || rank >= comm->size)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: there is no rank %d; the ranks are 0 to %d",
                      __func__, rank, comm->size - 1);
  plait_context *context = comm->context;
  const plait_peer_entry *peer = &context->peers.entries[comm->members[rank]];
  *info = (plait_peer_info){.struct_size = info->struct_size,
                            .host = comm->executor.planner.topology.host_of[rank],
                            .pid = peer->pid,
                            .hostname = peer->hostname,
                            .addresses = addresses_of(context, comm->members[rank]),
                            .transport = plait_dispatch_transport(comm, rank),
                            .launcher = context->peers.launcher,
                            .isa = plait_isa_name(context->isa)};
  return info->addresses ? PLAIT_OK : plait_fail_memory("a list of addresses");
}

plait_status plait_comm_get_counters(const plait_comm *comm, plait_counters *counters) {
  plait_status status = plait_enter(comm, __func__, false);
  if (status == PLAIT_OK)
    status = plait_check_struct(__func__, "counters", counters, sizeof *counters);
  if (status != PLAIT_OK || !counters) return status;
  const plait_work_queue *coll = comm->executor.queue, *p2p = comm->p2p.queue;
  const plait_traffic *coll_traffic = &comm->executor.execution.traffic;
  counters->calls = coll->calls + p2p->calls;
  counters->bytes_sent = coll_traffic->sent + comm->p2p.traffic.sent;
  counters->bytes_received = coll_traffic->received + comm->p2p.traffic.received;
  counters->seconds_waiting = plait_time_to_seconds((plait_time)(coll->waited + p2p->waited));
  return PLAIT_OK;
}
