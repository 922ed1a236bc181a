/* Checks the arguments of a collective, and makes a call of them. */
#ifndef PLAIT_API_ARGUMENTS_H
#define PLAIT_API_ARGUMENTS_H

#include "comm/comm.h"

typedef struct {
  plait_collective collective;
  const DLTensor *in, *out;
  const plait_reduction *reduction;
  int32_t root;
  bool uneven, listed;
  size_t list_length;
  const int64_t *in_counts, *out_counts;
  plait_compression compression;
  const DLTensor *residual;
} plait_arguments;

/* Fills in the request's call and views. What the request then owns is the caller's to free, also
 * after a failure. */
plait_status plait_arguments_check(const plait_comm *comm, const plait_arguments *arguments,
                                   plait_coll_request *request);

#endif
