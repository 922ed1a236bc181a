/* A caller for the function in docs/dtypes.md. It stands in for a framework with DLPack 1.x. */
#include <plait/plait.h>
#include <stdio.h>

#ifndef DLPACK_MAJOR_VERSION
struct DLManagedTensorVersioned {
  uint32_t version[2];
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

plait_status sum_and_release(plait_comm *comm, struct DLManagedTensorVersioned *managed);

static void count_deletion(struct DLManagedTensorVersioned *self) { ++*(int *)self->manager_ctx; }

int main(void) {
  int32_t value = 1;
  int deletions = 0;
  DLTensor tensor = {.data = &value, .device = {kDLCPU, 0}, .dtype = {kDLInt, 32, 1}};
  struct DLManagedTensorVersioned managed = {{1, 0}, &deletions, count_deletion, 0, tensor};
  plait_comm *comm = NULL;
  if (plait_comm_create(NULL, &comm) || sum_and_release(comm, &managed)) puts(plait_last_error());
  printf("sum %d, deleted %d time\n", value, deletions);
  return plait_comm_destroy(comm);
}
