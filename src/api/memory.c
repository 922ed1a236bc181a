/* The public functions for memory that needs no staging. */
#include "api/entry.h"
#include "memory/region.h"

plait_status plait_alloc(plait_comm *comm, size_t bytes, void **memory) {
  if (!memory) return plait_fail(PLAIT_ERR_ARGUMENT, "plait_alloc: memory is NULL");
  *memory = NULL;
  plait_status status = plait_enter(comm, __func__, false);
  if (status != PLAIT_OK) return status;
  if (plait_comm_next_collective_fails(comm))
    return plait_sticky_error_report(&comm->control.error);
  status = plait_region_allocate(comm->context->regions, bytes, memory);
  return status == PLAIT_OK ? status : plait_fail(status, "plait_alloc: %s", plait_last_error());
}

void plait_free(void *memory) {
  if (memory) plait_region_free(memory);
}
