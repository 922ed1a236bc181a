/* The public functions that tell about a communicator. */
#include <stdio.h>
#include <stdlib.h>

#include "api/entry.h"
#include "comm/dispatch.h"

int32_t plait_comm_rank(const plait_comm *comm) { return comm ? comm->rank : -1; }

int32_t plait_comm_size(const plait_comm *comm) { return comm ? comm->size : -1; }

const char *plait_comm_error(const plait_comm *comm) {
  return comm && comm->monitor.status != PLAIT_OK ? comm->monitor.message : NULL;
}

int32_t plait_comm_failed_ranks(const plait_comm *comm, int32_t *ranks, int32_t capacity) {
  if (!comm || plait_is_inherited(comm)) return 0;
  return plait_monitor_failed_ranks((plait_monitor *)&comm->monitor, ranks, ranks ? capacity : 0);
}

static plait_status check_struct(const plait_comm *comm, const char *function, const char *name,
                                 const size_t *struct_size, size_t least) {
  plait_status status = plait_enter(comm, function, false);
  if (status != PLAIT_OK) return status;
  if (!struct_size) return plait_fail(PLAIT_ERR_ARGUMENT, "%s: %s is NULL", function, name);
  if (*struct_size >= least) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s: set %s->struct_size to the size of the struct",
                    function, name);
}

static char *list_addresses(const plait_peer_entry *member) {
  size_t capacity = PLAIT_MAX_ADDRESSES * (sizeof(plait_address_text) + 1);
  char *text = calloc(1, capacity);
  for (int32_t i = 0; text && i < member->address_count; i++)
    (void)snprintf(text + strlen(text), capacity - strlen(text), "%s%s", i > 0 ? "," : "",
                   plait_address_describe(&member->addresses[i]).text);
  return text;
}

static const char *addresses_of(plait_context *context, int32_t rank) {
  pthread_mutex_lock(&context->lock);
  if (!context->address_texts)
    context->address_texts = calloc((size_t)context->peers.size, sizeof(char *));
  char **texts = context->address_texts;
  if (texts && !texts[rank]) texts[rank] = list_addresses(&context->peers.entries[rank]);
  const char *text = texts ? texts[rank] : NULL;
  pthread_mutex_unlock(&context->lock);
  return text;
}

plait_status plait_comm_get_peer(const plait_comm *comm, int32_t rank, plait_peer_info *info) {
  plait_status status =
      check_struct(comm, __func__, "info", info ? &info->struct_size : NULL, sizeof *info);
  if (status != PLAIT_OK || !info) return status;
  if (rank < 0 || rank >= comm->size)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: there is no rank %d; the ranks are 0 to %d",
                      __func__, rank, comm->size - 1);
  plait_context *context = comm->context;
  const plait_peer_entry *member = &context->peers.entries[comm->members[rank]];
  *info = (plait_peer_info){.struct_size = info->struct_size,
                            .host = comm->by_hosts.topology.host_of[rank],
                            .pid = member->pid,
                            .hostname = member->hostname,
                            .addresses = addresses_of(context, comm->members[rank]),
                            .transport = plait_dispatch_transport(comm, rank),
                            .launcher = context->peers.launcher,
                            .isa = plait_isa_name(context->isa)};
  return info->addresses ? PLAIT_OK : plait_fail_memory("a list of addresses");
}

plait_status plait_comm_get_counters(const plait_comm *comm, plait_counters *counters) {
  plait_status status = check_struct(comm, __func__, "counters",
                                     counters ? &counters->struct_size : NULL, sizeof *counters);
  if (status != PLAIT_OK || !counters) return status;
  const plait_lane *ordered = comm->sequence.lane, *mail = comm->mailbox.lane;
  const plait_traffic *collective = &comm->sequence.executor.traffic;
  counters->calls = ordered->calls + mail->calls;
  counters->bytes_sent = collective->sent + comm->mailbox.traffic.sent;
  counters->bytes_received = collective->received + comm->mailbox.traffic.received;
  counters->seconds_waiting = plait_time_to_seconds((plait_time)(ordered->waited + mail->waited));
  return PLAIT_OK;
}
