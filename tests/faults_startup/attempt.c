#include "faults_startup/attempt.h"

#include "comm/comm.h"
#include "support/resources.h"
#include "support/tensors.h"

enum { ELEMENTS = 4096 };

/* A rank whose peer failed before they met would wait out the timeout, as it should. */
static int32_t peer_has_failed(void *record) { return ((fault_record *)record)->failed; }

plait_status sum_once(const test_rank *self, plait_comm *comm, int count) {
  static int32_t values[MOST_ELEMENTS];
  for (int i = 0; i < count; i++) values[i] = i + self->rank;
  DLTensor tensor = {.data = values,
                     .device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = {kDLInt, 32, 1},
                     .shape = &(int64_t){count}};
  plait_status status = plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("sum"), NULL);
  for (int i = 0; i < count && status == PLAIT_OK; i++) CHECK_EQUAL(values[i], 2 * i + 1);
  return status;
}

/* Two ranks would not choose the arena by themselves. */
static plait_status broadcast_through_the_arena(const test_rank *self, plait_comm *comm) {
  static int32_t values[16 * ELEMENTS];
  plait_planner *planner = &comm->executor.planner;
  if (planner->choices.networked) return PLAIT_OK;
  planner->choices.arena_from = 2;
  values[0] = self->rank;
  plait_status status = plait_broadcast(comm, VECTOR(values, INT32, 16 * ELEMENTS), 1, NULL);
  CHECK(status != PLAIT_OK || (values[0] == 1 && comm->links.arena));
  return status;
}

void attempt_start_up(const test_rank *self, bool is_victim, fault_record *record,
                      const plait_store *store, comm_maker *make) {
  plait_config config;
  plait_config_init(&config);
  config.store = store;
  config.interrupted = peer_has_failed;
  config.interrupted_user = record;
  test_resources before = held_resources();

  fault_injector_start(is_victim ? record : NULL);
  plait_comm *comm = NULL;
  plait_status status = make(&config, &comm);
  bool consistent = (status == PLAIT_OK) == (comm != NULL);
  if (status == PLAIT_OK) status = sum_once(self, comm, ELEMENTS);
  if (status == PLAIT_OK) status = broadcast_through_the_arena(self, comm);
  bool explained = status == PLAIT_OK || *plait_last_error();
  if (status != PLAIT_OK) record->failed++;
  plait_status parting = plait_comm_destroy(comm);
  int leaked_blocks = fault_injector_stop();

  rank_case("%s", record->last);
  CHECK(consistent && explained);
  CHECK(status != PLAIT_ERR_TIMEOUT && parting != PLAIT_ERR_TIMEOUT);
  CHECK_EQUAL(leaked_blocks, 0);
  check_resources(before);
}
