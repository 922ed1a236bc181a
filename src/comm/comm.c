/* Puts a communicator's parts together, and takes them apart. */
#include "comm/comm.h"

/* In the binomial tree of comm/arena_setup.h. */
static int32_t find_arena_parent(const plait_topology *topology, int32_t rank) {
  int32_t member = plait_topology_member(topology, rank);
  if (member == 0) return -1;
  return topology->rank_at[topology->position_of[rank] - (1 << plait_floor_log2(member))];
}

plait_status plait_comm_assemble(plait_comm *comm, const uint64_t *hosts, plait_time timeout,
                                 plait_control_hooks hooks, plait_connect_fn connect,
                                 void (*create_arena)(void *user)) {
  const plait_context *context = comm->context;
  plait_status status = plait_control_init(&comm->control, comm->rank, comm->size, timeout, hooks);
  if (status == PLAIT_OK)
    status = plait_link_table_init(&comm->links, comm->rank, comm->size, connect, hooks.user);
  if (status == PLAIT_OK)
    status = plait_executor_init(&comm->executor, &comm->links, &comm->control, &context->settings,
                                 context->regions, hosts);
  if (status != PLAIT_OK) return status;
  comm->links.create_arena = create_arena;
  comm->links.arena_parent = find_arena_parent(&comm->executor.planner.topology, comm->rank);
  return plait_p2p_init(&comm->p2p, &comm->links, &comm->control, &context->settings);
}

void plait_comm_disassemble(plait_comm *comm) {
  plait_survey_free(&comm->survey);
  plait_p2p_free(&comm->p2p);
  plait_executor_free(&comm->executor);
  plait_link_table_free(&comm->links);
  plait_control_free(&comm->control);
}
