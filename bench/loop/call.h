/* One call to be timed: the operation, and the memory that it works on. */
#ifndef PLAIT_BENCH_CALL_H
#define PLAIT_BENCH_CALL_H

#include <plait/plait.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  ALLREDUCE,
  ALLREDUCE_LIST,
  REDUCE,
  BROADCAST,
  BARRIER,
  ALLGATHER,
  ALLGATHERV,
  REDUCE_SCATTER,
  REDUCE_SCATTERV,
  ALLTOALL,
  ALLTOALLV,
  GATHER,
  SCATTER,
  SENDRECV,
  PINGPONG,
  EXCHANGE,
  KERNEL, /* from here on, ranks don't communicate */
  MEMCPY,
  REWRITE,
  OPERATION_COUNT
} bench_operation;

enum {
  REDUCES = 1,
  ROOTED = 2,
  IN_IS_BLOCK = 4,  /* the input is one block of the whole array */
  OUT_IS_BLOCK = 8, /* so is the output */
  HAS_BLOCKS = 16,
  UNEVEN = 32,
  ONLY_IN_PLACE = 64,
  NEVER_IN_PLACE = 128
};

typedef struct {
  const char *name;
  unsigned traits;
  /* Bus bandwidth is bytes / time, times bus_factor * (n - 1) / n unless this is 0. */
  int bus_factor;
} operation_info;

extern const operation_info operations[OPERATION_COUNT];

enum { ROW_BYTES = 1024 };

typedef struct {
  char *data;
  size_t bytes; /* without the gaps */
} bench_span;

typedef struct {
  bench_operation operation;
  const char *dtype_name;
  DLDataType dtype;
  const char *reduction; /* "none" unless the operation reduces */
  int root, rank, size;
  bool in_place;
  bool shared; /* tensors lie in the library's shared memory */
  plait_compression compression;
  size_t gap;       /* bytes after each row; 0 for a contiguous tensor */
  size_t requested; /* bytes of the whole array, as asked for */

  /* Filled by tensors_allocate. */
  size_t bytes;      /* of the whole array, rounded down to what the operation can take */
  size_t unit_bytes; /* the array is divided at multiples of this: an element, or a strided row */
  size_t block;      /* the mean length of a block, in bytes */
  size_t imbalance;  /* how much shorter or longer than the mean an uneven block is */
  bench_span in, out;
  bench_span allocations[2];
} bench_call;

static inline bool call_has(const bench_call *call, unsigned trait) {
  return (operations[call->operation].traits & trait) != 0;
}

static inline size_t call_elements(const bench_call *call, size_t bytes) {
  return bytes * 8 / call->dtype.bits;
}

/* The other rank of this rank's pair, or -1 for the last of an odd number of ranks. */
static inline int call_partner(const bench_call *call) {
  return (call->rank ^ 1) < call->size ? call->rank ^ 1 : -1;
}

/* Where the byte at `offset` of a span lies, from the span's start. */
static inline size_t call_position(const bench_call *call, size_t offset) {
  return offset + offset / ROW_BYTES * call->gap;
}

/* Block `index` of the whole array of `rank`. */
size_t call_block_offset(const bench_call *call, int rank, int index);
size_t call_block_bytes(const bench_call *call, int rank, int index);

/* False if the reduction has no meaning for the dtype or the operation. */
bool call_is_defined(const bench_call *call);

/* malloc that ends the program if there is no memory. */
void *allocate_or_exit(size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
