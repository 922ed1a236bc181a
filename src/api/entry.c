/* The way from a public call into a work queue. */
#include "api/entry.h"

#include <stdlib.h>

plait_status plait_refuse_entry(const plait_comm *comm, const char *function) {
  if (!comm) return plait_fail(PLAIT_ERR_ARGUMENT, "%s: comm is NULL", function);
  if (plait_is_inherited(comm))
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "%s: the communicator belongs to the process that forked this one", function);
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s: a completion callback must not make a blocking call",
                    function);
}

/* It goes through the queue, behind the calls that were issued before it. */
void plait_skip_call(plait_comm *comm) {
  plait_error_text cause = plait_error_keep();
  plait_coll_request *skip = malloc(sizeof *skip);
  if (skip) {
    plait_request_init(&skip->request, 1);
    skip->call = (plait_call){.signature.collective = PLAIT_REFUSED};
    if (plait_caller_start(comm->executor.queue, &skip->request) != PLAIT_OK) free(skip);
  } else {
    plait_control_fail(&comm->control, PLAIT_ERR_NO_MEMORY, "%s is out of memory for requests",
                       plait_control_own_name(&comm->control).text);
  }
  plait_error_set("%s", cause.text);
}

plait_status plait_check_struct(const char *function, const char *name, const void *argument,
                                size_t least) {
  if (!argument) return plait_fail(PLAIT_ERR_ARGUMENT, "%s: %s is NULL", function, name);
  if (*(const size_t *)argument >= least) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s: set %s->struct_size to the size of the struct",
                    function, name);
}
