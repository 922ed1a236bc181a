/* Creates, joins and grows. */
#include "grow/fixture.h"

static plait_config config_with_store(void) {
  plait_config config;
  plait_config_init(&config);
  config.store = callback_store;
  return config;
}

plait_comm *create_of(int members) {
  plait_config config = config_with_store();
  config.size = members;
  /* The struct need not outlive the call. */
  plait_store store = callback_store ? *callback_store : (plait_store){0};
  if (callback_store) config.store = &store;
  plait_comm *comm;
  CHECK_OK(plait_comm_create(&config, &comm));
  *(volatile plait_store *)&store = (plait_store){0};
  return comm;
}

plait_status try_to_join(plait_comm **comm) {
  plait_config config = config_with_store();
  return plait_comm_join(&config, comm);
}

plait_comm *join(void) {
  plait_comm *comm;
  CHECK_OK(try_to_join(&comm));
  return comm;
}

void grow_to(plait_comm **comm, int size) {
  while (plait_comm_size(*comm) < size) {
    plait_comm *grown;
    CHECK_OK(plait_comm_grow(*comm, 40, &grown));
    CHECK(grown);
    CHECK_EQUAL(plait_comm_rank(grown), plait_comm_rank(*comm));
    CHECK_OK(plait_comm_destroy(*comm));
    *comm = grown;
  }
  CHECK_EQUAL(plait_comm_size(*comm), size);
}

plait_comm *survivors_of(plait_comm *failed) {
  plait_comm *survivors;
  CHECK_OK(plait_comm_shrink(failed, &survivors));
  plait_comm_destroy(failed);
  return survivors;
}

void admit_nobody_until(plait_comm *comm, const atomic_int *counter, int value) {
  for (int32_t is_over = 0; !is_over;) {
    plait_comm *grown;
    CHECK_OK(plait_comm_grow(comm, 0.02, &grown));
    CHECK(!grown);
    is_over = *counter >= value;
    DLTensor flag = {.data = &is_over, .device = {kDLCPU, 0}, .dtype = {kDLInt, 32, 1}};
    CHECK_OK(plait_broadcast(comm, &flag, 0, NULL));
  }
}
