/* A reducer is a reduction that has been bound to a dtype and an instruction set. The executor
 * calls it to combine this rank's data with the messages that arrive. */
#ifndef PLAIT_REDUCE_REDUCER_H
#define PLAIT_REDUCE_REDUCER_H

#include "base/isa.h"
#include "tensor/dtype.h"

enum {
  PLAIT_REDUCE_MAX_SOURCES = 4096,
  PLAIT_REDUCE_MAX_TARGETS = 17,
  PLAIT_REDUCE_WORKSPACE = 256 * 1024
};

/* The arguments of one call of a reducer, which computes one node of the reduction tree
 * (algorithms/tree.h). Its 2^m + r sources are combined in the fixed order: the first 2r in pairs,
 * and then as a perfect binary tree, from left to right.
 *
 * A reduction has up to two tiers, inside a host and across hosts, and each tier has one or more
 * levels of nodes. Values enter and leave a tier in the tensor's dtype, and pass between its levels
 * in `partial_dtype`. So narrow floats, those of 16 bits or fewer, are rounded once in each tier.
 */
typedef struct {
  const void **sources;
  /* Each target gets the result. A target may be the same array as a source, but must not overlap
   * one otherwise. No alignment is needed. Unused bits in a target's last byte may be overwritten.
   */
  void *targets[PLAIT_REDUCE_MAX_TARGETS];
  int32_t source_count;  /* a single source is only converted, or copied */
  int32_t target_count;  /* 1 or more */
  uint64_t count;        /* elements, each with all its lanes; may be 0 */
  bool tier_bottom;      /* the node is at the bottom of its tier, so the sources are in `dtype` */
  bool tier_top;         /* the node is at the top of its tier, so the targets are in `dtype` */
  bool covers_all_ranks; /* the node is the root of the whole tree */
  /* Only avg uses these: how many ranks the whole tier covers and, if the node opens the tier, how
   * many each source covers. NULL means one each. */
  int32_t tier_ranks;
  const int32_t *source_ranks;
  void *workspace; /* PLAIT_REDUCE_WORKSPACE bytes, aligned to a page */
} plait_reduce_args;

typedef struct plait_reducer plait_reducer;
struct plait_reducer {
  /* Returns 0, or the error code of a user's function. */
  int32_t (*reduce)(const plait_reducer *reducer, const plait_reduce_args *args);
  DLDataType dtype;
  DLDataType partial_dtype; /* float32 lanes for narrow floats; otherwise `dtype` */
  plait_reduction_type type;
  uint64_t name_hash; /* the same for the same name on every rank */
  const char *name;
  /* Private to `reduce`. The first struct is for a built-in reduction, the second for a user's. */
  union {
    struct {
      const struct plait_kernels *kernels;
      const plait_dtype_row *row;
      uint8_t operand, operation; /* indices into kernels->combine */
    };
    struct {
      plait_reduce_fn function;
      void *user;
    };
  };
};

/* Refuses a NULL reduction, and a dtype that the reduction does not support. It neither allocates
 * nor locks, and the result can be copied. `isa` comes from plait_isa_choose. */
plait_status plait_reducer_init(plait_reducer *reducer, const plait_reduction *reduction,
                                DLDataType dtype, plait_isa isa);

/* The name of a built-in reduction, or NULL. */
const char *plait_reduction_type_name(plait_reduction_type type);

#endif
