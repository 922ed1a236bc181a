/* A user's C program: it adds up the ranks. */
#include <plait/plait.h>
#include <stdio.h>

int main(void) {
  plait_comm *comm = NULL;
  plait_status status = plait_comm_create(NULL, &comm);
  int32_t sum = plait_comm_rank(comm);
  DLTensor tensor = {.data = &sum, .device = {kDLCPU, 0}, .dtype = {kDLInt, 32, 1}};
  if (!status) status = plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("sum"), NULL);
  if (status)
    puts(plait_last_error());
  else
    printf("plait %s: %d\n", plait_version(), sum);
  return plait_comm_destroy(comm) || status;
}
