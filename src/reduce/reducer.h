/* A reduction bound to a dtype and an instruction set: what the executor folds messages with. */
#ifndef PLAIT_REDUCE_REDUCER_H
#define PLAIT_REDUCE_REDUCER_H

#include "base/settings.h"
#include "tensor/dtype.h"

enum { PLAIT_REDUCE_MAX_SOURCES = 16, PLAIT_REDUCE_WORKSPACE = 128 * 1024 };

/* One node of the tree of a reduction. Its k = 2^m + r sources are combined in the fixed order:
 * the first 2r in pairs, and then a perfect binary tree, left to right.
 *
 * A reduction has up to two tiers, inside a host and across hosts, each of one or more levels of
 * folds. Values enter and leave a tier in the tensor's dtype, and pass between its levels in
 * `partial_dtype`. */
typedef struct {
  const void *sources[PLAIT_REDUCE_MAX_SOURCES];
  /* Each gets the result. A target may be exactly a source; there is no other overlap. Nothing is
   * aligned. Spare bits in a target's last byte may be overwritten. */
  void *targets[PLAIT_REDUCE_MAX_SOURCES + 1];
  int32_t source_count; /* 2 or more */
  int32_t target_count; /* 1 or more */
  uint64_t count;       /* elements, each with all its lanes; may be 0 */
  bool opens_tier;
  bool closes_tier;
  bool last; /* the result covers every rank */
  /* For avg: the ranks that the whole tier covers, and, where the fold opens it, each source. */
  int32_t tier_ranks;
  const int32_t *source_ranks;
  void *workspace; /* PLAIT_REDUCE_WORKSPACE bytes, aligned to a page */
} plait_reduce_args;

typedef struct plait_reducer plait_reducer;
struct plait_reducer {
  /* Returns 0, or what a user's function failed with. */
  int32_t (*reduce)(const plait_reducer *reducer, const plait_reduce_args *fold);
  DLDataType dtype;
  DLDataType partial_dtype; /* float32 lanes for narrow floats; otherwise `dtype` */
  plait_reduction_type type;
  uint64_t name_hash; /* the same for the same name on every rank */
  const char *name;
  /* For `fold` alone. */
  union {
    struct {
      const struct plait_kernels *kernels;
      const plait_dtype_row *row;
      uint8_t operand, operation; /* where in `kernels` the arithmetic is */
    };
    struct {
      plait_reduce_fn function;
      void *user;
    };
  };
};

/* Refuses a NULL reduction, and a dtype that it lacks. It neither allocates nor locks, and the
 * result can be copied. `isa` comes from plait_isa_choose. */
plait_status plait_reducer_init(plait_reducer *reducer, const plait_reduction *reduction,
                                DLDataType dtype, plait_isa isa);

/* The name of a built-in reduction, or NULL. */
const char *plait_reduction_type_name(plait_reduction_type type);

/* The widest instruction set that this processor has, up to `limit`. */
plait_isa plait_isa_choose(plait_isa limit);

#endif
