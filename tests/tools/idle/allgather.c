/* A build of plait whose allgather moves nothing. Its other functions are those of libplait.so,
 * which it is linked with. */
#include <plait/plait.h>

plait_status plait_allgather(plait_comm *comm, const DLTensor *in, const DLTensor *out,
                             plait_request **request) {
  (void)in, (void)out;
  return plait_barrier(comm, request);
}
