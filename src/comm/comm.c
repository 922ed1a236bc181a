/* Puts a communicator's parts together, and takes them apart. */
#include "comm/comm.h"

plait_status plait_comm_assemble(plait_comm *comm, const uint64_t *hosts, plait_time timeout,
                                 plait_control_hooks hooks, plait_connect_fn connect) {
  const plait_context *context = comm->context;
  plait_status status = plait_control_init(&comm->control, comm->rank, comm->size, timeout, hooks);
  if (status == PLAIT_OK)
    status = plait_link_table_init(&comm->links, comm->rank, comm->size, connect, hooks.user);
  if (status == PLAIT_OK)
    status = plait_executor_init(&comm->executor, &comm->links, &comm->control, &context->settings,
                                 context->regions, hosts);
  if (status == PLAIT_OK)
    status = plait_p2p_init(&comm->p2p, &comm->links, &comm->control, &context->settings);
  return status;
}

void plait_comm_disassemble(plait_comm *comm) {
  plait_survey_free(&comm->survey);
  plait_p2p_free(&comm->p2p);
  plait_executor_free(&comm->executor);
  plait_link_table_free(&comm->links);
  plait_control_free(&comm->control);
}
