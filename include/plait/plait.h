/* plait: collective communication over DLPack tensors. Usable from C11 and C++. */
#ifndef PLAIT_PLAIT_H
#define PLAIT_PLAIT_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PLAIT_VERSION "0.1.0"

#define PLAIT_API __attribute__((visibility("default")))

/* Who owns a handle after a call. */
#define PLAIT_GIVE /* the caller, who must release it */
#define PLAIT_TAKE /* the callee */
#define PLAIT_KEEP /* whoever did before: it is borrowed for the call */

typedef struct plait_comm plait_comm;
typedef struct plait_reduction plait_reduction;
typedef struct plait_request plait_request;

/* ---- Errors ---- */

typedef int32_t plait_status;
enum {
  PLAIT_OK = 0,
  PLAIT_ERR_ARGUMENT = 1,    /* a bad argument or setting; nothing was sent */
  PLAIT_ERR_UNSUPPORTED = 2, /* well formed, but plait cannot do it; nothing was sent */
  PLAIT_ERR_MISMATCH = 3,    /* the ranks made different calls */
  PLAIT_ERR_TIMEOUT = 4,
  PLAIT_ERR_PEER_LOST = 5,
  PLAIT_ERR_ABORTED = 6,
  PLAIT_ERR_AUTH = 7,
  PLAIT_ERR_SYSTEM = 8,
  PLAIT_ERR_NO_MEMORY = 9
};

/* This thread's last failure: what, which rank, what to do. Valid until its next failure. */
PLAIT_API const char *plait_last_error(void);
/* "PLAIT_ERR_TIMEOUT" for PLAIT_ERR_TIMEOUT, and so on. */
PLAIT_API const char *plait_status_name(plait_status status);
/* The PLAIT_VERSION of the library that is loaded. */
PLAIT_API const char *plait_version(void);

/* ---- Configuration ---- */

/* A key-value store through which the ranks find each other, for a framework that has its own.
 * It is used only inside plait_comm_create, on the calling thread. Keys are printable text, values
 * are bytes. A store may hold keys of earlier jobs and of other communicators. */
typedef struct plait_store {
  size_t struct_size; /* sizeof(plait_store) */
  void *user;
  /* Stores a value, replacing any that the key had. */
  plait_status (*set)(void *user, const char *key, const void *value, size_t size);
  /* Copies up to `capacity` bytes of the key's value and gives its whole size. If the key is
   * absent, it may wait up to `seconds` for it, and then returns PLAIT_ERR_TIMEOUT. */
  plait_status (*get)(void *user, const char *key, double seconds, void *value, size_t capacity,
                      size_t *size);
} plait_store;

/* Start from plait_config_init. A field left unset comes from the variable named beside it. */
typedef struct plait_config {
  size_t struct_size;
  int32_t rank;                  /* RANK, or the launcher's */
  int32_t size;                  /* WORLD_SIZE, or the launcher's */
  const char *master_addr;       /* MASTER_ADDR */
  int32_t master_port;           /* MASTER_PORT */
  int32_t tls;                   /* PLAIT_TLS: 1 encrypts TCP with the secret */
  double timeout;                /* PLAIT_TIMEOUT: seconds without progress; default 600 */
  const char *transport;         /* PLAIT_TRANSPORT: auto, tcp or mpi */
  const char *isa;               /* PLAIT_ISA: scalar, avx2, avx512 or neon */
  const char *network_interface; /* PLAIT_INTERFACE: an interface or a subnet */
  const char *ports;             /* PLAIT_PORTS: a range, as 5000-5100 */
  const char *host;         /* PLAIT_HOST: ranks with different labels are on different hosts */
  const char *secret;       /* PLAIT_SECRET */
  const char *log;          /* PLAIT_LOG: off, error, info or debug */
  const char *trace;        /* PLAIT_TRACE: a file for a timeline */
  const char *store_url;    /* PLAIT_STORE: tcp://, file:// or redis:// */
  const plait_store *store; /* used instead of any other rendezvous */
  /* Polled on the caller's thread while a call sleeps. Anything but 0 aborts the communicator. */
  int32_t (*interrupted)(void *user);
  void *interrupted_user;
  uint64_t reserved[16]; /* later fields take their room from here, so that the size stays */
} plait_config;

/* Marks every field unset. */
PLAIT_API void plait_config_init(plait_config *config);

/* ---- Communicators ---- */

/* Collective. A NULL config takes everything from the environment. */
PLAIT_API plait_status plait_comm_create(const plait_config *config, PLAIT_GIVE plait_comm **comm);
/* Always frees. Delivers what was sent and says goodbye; pending requests end as aborted and can
 * still be waited for. Returns a failure that no call has reported, if it concerns a call that this
 * rank made. Groups outlive their parent. NULL is accepted. */
PLAIT_API plait_status plait_comm_destroy(PLAIT_TAKE plait_comm *comm);
/* The sticky failure, or NULL. Valid until the communicator is destroyed. */
PLAIT_API const char *plait_comm_error(PLAIT_KEEP const plait_comm *comm);
/* Both give -1 for NULL. */
PLAIT_API int32_t plait_comm_rank(PLAIT_KEEP const plait_comm *comm);
PLAIT_API int32_t plait_comm_size(PLAIT_KEEP const plait_comm *comm);
/* Replaces the timeout of this rank's calls. A group starts with its parent's. */
PLAIT_API plait_status plait_comm_set_timeout(PLAIT_KEEP plait_comm *comm, double seconds);

/* Collective. The same colour makes a group, ordered by key and then by rank; a negative colour
 * gets NULL. */
PLAIT_API plait_status plait_comm_split(PLAIT_KEEP plait_comm *comm, int32_t color, int32_t key,
                                        PLAIT_GIVE plait_comm **group);

/* From any thread. Pending and later calls on every rank return PLAIT_ERR_ABORTED. */
PLAIT_API void plait_comm_abort(PLAIT_KEEP plait_comm *comm);
/* The ranks that the failure is laid on: those that died, or that a timeout waited for. Writes up
 * to `capacity` of them in ascending order, and returns how many there are. */
PLAIT_API int32_t plait_comm_failed_ranks(PLAIT_KEEP const plait_comm *comm, int32_t *ranks,
                                          int32_t capacity);
/* After a failure: a new communicator of the ranks that join within the timeout, in their old
 * order. Survivors may differ on which calls completed, so they must agree on where to resume. */
PLAIT_API plait_status plait_comm_shrink(PLAIT_KEEP plait_comm *failed,
                                         PLAIT_GIVE plait_comm **survivors);

/* Where a rank is and how this rank reaches it. The texts live as long as the communicator. */
typedef struct plait_peer_info {
  size_t struct_size; /* set by the caller */
  int32_t host;       /* hosts are numbered from 0, in the order of their lowest ranks */
  int32_t pid;
  const char *hostname;
  const char *addresses; /* those that it listens on, separated by commas */
  const char *transport; /* self, shm, tcp or mpi */
  const char *launcher;  /* what started this process */
  const char *isa;       /* the kernels that this process uses */
} plait_peer_info;

PLAIT_API plait_status plait_comm_get_peer(PLAIT_KEEP const plait_comm *comm, int32_t rank,
                                           plait_peer_info *info);

/* What this rank has done on a communicator. The straggler is the rank that waits least. */
typedef struct plait_counters {
  size_t struct_size; /* set by the caller */
  uint64_t calls;     /* that have ended */
  uint64_t bytes_sent;
  uint64_t bytes_received;
  double seconds_waiting; /* inside calls, for other ranks */
} plait_counters;

PLAIT_API plait_status plait_comm_get_counters(PLAIT_KEEP const plait_comm *comm,
                                               plait_counters *counters);

/* ---- Dtypes ----
 *
 * Where there is no counterpart, a conversion is PLAIT_ERR_UNSUPPORTED and writes nothing. */

/* NumPy's or ml_dtypes' name, as "bfloat16". NULL for an unknown dtype, or one with lanes. */
PLAIT_API const char *plait_dtype_name(DLDataType dtype);
/* Letter case and surrounding blanks do not matter. "float32x4" has four lanes. */
PLAIT_API plait_status plait_dtype_from_name(const char *name, DLDataType *dtype);
/* XLA's PJRT_Buffer_Type. */
PLAIT_API plait_status plait_dtype_from_pjrt(int32_t number, DLDataType *dtype);
PLAIT_API plait_status plait_dtype_to_pjrt(DLDataType dtype, int32_t *number);
/* PD_DataType, PD_PrecisionType and PD_PlaceType of Paddle's inference API. */
PLAIT_API plait_status plait_dtype_from_paddle(int32_t number, DLDataType *dtype);
PLAIT_API plait_status plait_dtype_to_paddle(DLDataType dtype, int32_t *number);
PLAIT_API plait_status plait_dtype_from_paddle_precision(int32_t number, DLDataType *dtype);
PLAIT_API plait_status plait_dtype_to_paddle_precision(DLDataType dtype, int32_t *number);
PLAIT_API plait_status plait_device_from_paddle_place(int32_t place, int32_t *device_type);

/* ---- Managed tensors ---- */

/* DLPack has it from 1.0 on; plait reads it whichever header it was built with. */
struct DLManagedTensorVersioned;

typedef int32_t plait_access;
enum { PLAIT_ACCESS_READ = 0, PLAIT_ACCESS_WRITE = 1 };

/* Gives the descriptor inside, valid until the release, or refuses a tensor that cannot serve:
 * another major version, padded sub-byte elements, and for writing, a read-only one or a copy. */
PLAIT_API plait_status plait_managed_borrow(PLAIT_KEEP const DLManagedTensor *managed,
                                            const DLTensor **tensor);
PLAIT_API plait_status
plait_versioned_borrow(PLAIT_KEEP const struct DLManagedTensorVersioned *managed,
                       plait_access access, const DLTensor **tensor);
/* Calls the deleter, if there is one. Needed after a refusal too. NULL is accepted. */
PLAIT_API void plait_managed_release(PLAIT_TAKE DLManagedTensor *managed);
PLAIT_API void plait_versioned_release(PLAIT_TAKE struct DLManagedTensorVersioned *managed);

/* ---- Reductions ---- */

/* The first four and PLAIT_REDUCTION_CUSTOM have gloo's numbers. */
typedef int32_t plait_reduction_type;
enum {
  PLAIT_REDUCTION_SUM = 1,
  PLAIT_REDUCTION_PRODUCT = 2,
  PLAIT_REDUCTION_MAX = 3,
  PLAIT_REDUCTION_MIN = 4,
  PLAIT_REDUCTION_AVG = 5,
  PLAIT_REDUCTION_BAND = 6,
  PLAIT_REDUCTION_BOR = 7,
  PLAIT_REDUCTION_BXOR = 8,
  PLAIT_REDUCTION_CUSTOM = 1000
};

/* x[i] = x[i] op y[i], for n whole elements of the dtype as registered, lanes included. x holds
 * the earlier ranks. It must be associative, need not be commutative, gets aligned buffers that do
 * not overlap, may run on plait's thread, and must not call plait. Anything but 0 aborts the
 * collective on every rank. */
typedef int32_t (*plait_reduce_fn)(void *x, const void *y, size_t n, void *user);

/* Built in: sum, prod, min, max, avg, band, bor, bxor. NULL for any other name. */
PLAIT_API PLAIT_KEEP const plait_reduction *plait_reduction_find(const char *name);
/* A reduction with no functions yet, or NULL. Ranks match reductions by name. */
PLAIT_API PLAIT_GIVE plait_reduction *plait_reduction_create(const char *name);
PLAIT_API plait_status plait_reduction_set(PLAIT_KEEP plait_reduction *r, DLDataType dtype,
                                           plait_reduce_fn fn, void *user);
PLAIT_API int32_t plait_reduction_supports(PLAIT_KEEP const plait_reduction *r, DLDataType dtype);
PLAIT_API plait_reduction_type plait_reduction_get_type(PLAIT_KEEP const plait_reduction *r);
PLAIT_API const char *plait_reduction_get_name(PLAIT_KEEP const plait_reduction *r);
/* One local step, x[i] = x[i] op y[i]. It refuses avg, which is not one. */
PLAIT_API plait_status plait_reduction_call(PLAIT_KEEP const plait_reduction *r, DLDataType dtype,
                                            void *x, const void *y, size_t n);
PLAIT_API void plait_reduction_destroy(PLAIT_TAKE plait_reduction *r);

/* ---- Collectives ----
 *
 * With `request` NULL a call blocks. Otherwise it starts the work and gives a request. Descriptors
 * and counts are copied; the data and the reduction must outlive the request. Every rank issues a
 * communicator's collectives in the same order. Elements are matched in row-major order, whatever
 * the shapes and strides, and all counts are in elements. in == out works in place. */

PLAIT_API plait_status plait_allreduce(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                       const DLTensor *out, PLAIT_KEEP const plait_reduction *r,
                                       PLAIT_GIVE plait_request **request);
/* One allreduce over arrays of `count` tensors of one dtype, from in[i] to out[i]. */
PLAIT_API plait_status plait_allreduce_list(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                            const DLTensor *out, size_t count,
                                            PLAIT_KEEP const plait_reduction *r,
                                            PLAIT_GIVE plait_request **request);
/* out is written at the root alone, and may be NULL elsewhere. */
PLAIT_API plait_status plait_reduce(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                    const DLTensor *out, PLAIT_KEEP const plait_reduction *r,
                                    int32_t root, PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_broadcast(PLAIT_KEEP plait_comm *comm, const DLTensor *tensor,
                                       int32_t root, PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_barrier(PLAIT_KEEP plait_comm *comm,
                                     PLAIT_GIVE plait_request **request);

/* In the calls below, a whole tensor is one block for each rank, back to back in rank order. The
 * blocks are equal, except in the forms that end in v, where `counts` has a length for each rank.
 * The tensor that holds one block may be this rank's block of the whole one. */

/* Every rank's `in` becomes a block of every rank's `out`. */
PLAIT_API plait_status plait_allgather(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                       const DLTensor *out, PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_allgatherv(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                        const DLTensor *out, const int64_t *counts,
                                        PLAIT_GIVE plait_request **request);
/* `out` is this rank's block of the allreduce of `in`, bit for bit. */
PLAIT_API plait_status plait_reduce_scatter(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                            const DLTensor *out,
                                            PLAIT_KEEP const plait_reduction *r,
                                            PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_reduce_scatterv(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                             const DLTensor *out, const int64_t *counts,
                                             PLAIT_KEEP const plait_reduction *r,
                                             PLAIT_GIVE plait_request **request);
/* Block j of rank i's `in` becomes block i of rank j's `out`. In place, the two lists of counts
 * must be equal. */
PLAIT_API plait_status plait_alltoall(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                      const DLTensor *out, PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_alltoallv(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                       const int64_t *in_counts, const DLTensor *out,
                                       const int64_t *out_counts,
                                       PLAIT_GIVE plait_request **request);
/* Every rank's `in` becomes a block of the root's `out`, which may be NULL elsewhere. */
PLAIT_API plait_status plait_gather(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                    const DLTensor *out, int32_t root,
                                    PLAIT_GIVE plait_request **request);
/* Every rank's `out` is its block of the root's `in`, which may be NULL elsewhere. */
PLAIT_API plait_status plait_scatter(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                     const DLTensor *out, int32_t root,
                                     PLAIT_GIVE plait_request **request);

/* ---- Send and receive ----
 *
 * A receive takes the oldest message with its sender and tag, which must have its dtype and
 * length. Any int32_t is a tag. Beyond a fixed allowance, a send waits for its receive. */

PLAIT_API plait_status plait_send(PLAIT_KEEP plait_comm *comm, const DLTensor *in, int32_t to,
                                  int32_t tag, PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_recv(PLAIT_KEEP plait_comm *comm, const DLTensor *out, int32_t from,
                                  int32_t tag, PLAIT_GIVE plait_request **request);
/* From any rank. `from` may be NULL; otherwise it gets the sender, and must outlive the request. */
PLAIT_API plait_status plait_recv_any(PLAIT_KEEP plait_comm *comm, const DLTensor *out,
                                      int32_t *from, int32_t tag,
                                      PLAIT_GIVE plait_request **request);

/* ---- Memory that needs no staging ---- */

/* Collective; the ranks may ask for different sizes. Gives zeroed memory, aligned to a page, that
 * the ranks of a host map from each other: in collectives on this communicator, its groups and its
 * survivors, they read and write tensors in it directly. Any mix of such tensors and ordinary ones
 * gives the same bits. A forked child shares the memory with its parent. */
PLAIT_API plait_status plait_alloc(PLAIT_KEEP plait_comm *comm, size_t bytes,
                                   PLAIT_GIVE void **memory);
/* Local. The memory outlives its communicator. NULL is accepted. */
PLAIT_API void plait_free(PLAIT_TAKE void *memory);

/* ---- Requests ---- */

/* Waits until the request has ended, frees it, and returns how it went. */
PLAIT_API plait_status plait_wait(PLAIT_TAKE plait_request *request);
/* 1 if the request has ended, or ends within `seconds`; otherwise 0, and it goes on. */
PLAIT_API int32_t plait_wait_for(PLAIT_KEEP plait_request *request, double seconds);
/* 1 if the request has ended, so that plait_wait returns at once. */
PLAIT_API int32_t plait_test(PLAIT_KEEP const plait_request *request);

/* `message` is NULL under PLAIT_OK, and lives for the call. */
typedef void (*plait_completion_fn)(plait_status status, const char *message, void *user);
/* Has `fn` called once when the work ends, before any wait returns: at once if it has ended, and
 * otherwise on plait's thread or on one that waits. It may start requests and release them, but
 * must not wait, make a blocking call or destroy a communicator. One for each request. */
PLAIT_API plait_status plait_request_on_completion(PLAIT_KEEP plait_request *request,
                                                   plait_completion_fn fn, void *user);
/* Gives up the handle without waiting. The work goes on, and its callback is still called. */
PLAIT_API void plait_request_release(PLAIT_TAKE plait_request *request);

#ifdef __cplusplus
}
#endif

#endif
