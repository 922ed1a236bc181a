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

/* These mark who owns a handle or pointer after a call. */
#define PLAIT_GIVE /* the caller now owns it, and must release it */
#define PLAIT_TAKE /* the function takes it over, so the caller must not use it again */
#define PLAIT_KEEP /* the owner does not change */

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

/* The message of this thread's last failure: what failed, on which rank, and what to do about it.
 * It is valid until the thread's next failure. */
PLAIT_API const char *plait_last_error(void);
/* "PLAIT_ERR_TIMEOUT" for PLAIT_ERR_TIMEOUT, and so on. */
PLAIT_API const char *plait_status_name(plait_status status);
/* The PLAIT_VERSION of the library that is loaded. */
PLAIT_API const char *plait_version(void);

/* ---- Configuration ---- */

/* A key-value store through which the ranks find each other, for a framework that has its own.
 * plait uses it only inside plait_comm_create, plait_comm_join and plait_comm_grow, on the calling
 * thread. It copies this struct, so for a later plait_comm_grow only `user` must stay valid. Keys
 * are printable text, and values are bytes. The store need not be empty: it may hold keys of
 * earlier jobs and of other communicators. */
typedef struct plait_store {
  size_t struct_size; /* sizeof(plait_store) */
  void *user;
  /* Stores a value, replacing any that the key had. */
  plait_status (*set)(void *user, const char *key, const void *value, size_t size);
  /* Copies up to `capacity` bytes of the key's value, and sets `size` to the value's full size. If
   * the key is absent, it may wait up to `seconds` for it, and returns PLAIT_ERR_TIMEOUT if it is
   * still absent. */
  plait_status (*get)(void *user, const char *key, double seconds, void *value, size_t capacity,
                      size_t *size);
} plait_store;

/* Call plait_config_init, and then set the fields that you need. A field that is left unset is read
 * from the environment variable named beside it. */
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
  const char *network_interface; /* PLAIT_INTERFACE: a list of interfaces or subnets */
  const char *ports;             /* PLAIT_PORTS: a range, as 5000-5100 */
  const char *host;         /* PLAIT_HOST: ranks with different labels are on different hosts */
  const char *secret;       /* PLAIT_SECRET */
  const char *log;          /* PLAIT_LOG: off, error, info or debug */
  const char *trace;        /* PLAIT_TRACE: a file for a timeline */
  const char *store_url;    /* PLAIT_STORE: tcp://, file:// or redis:// */
  const plait_store *store; /* used instead of any other rendezvous */
  /* plait polls this on the caller's thread while a call sleeps, for example to notice Ctrl-C.
   * Returning anything but 0 aborts the communicator. */
  int32_t (*interrupted)(void *user);
  void *interrupted_user;
  union {
    /* PLAIT_KEEPALIVE: seconds of silence after which a host counts as lost; default 20. Here it is
     * 0 that means unset. */
    double keepalive;
    uint64_t reserved[16]; /* room for later fields, so that the size never changes */
  };
} plait_config;

/* Marks every field unset. */
PLAIT_API void plait_config_init(plait_config *config);

/* ---- Communicators ---- */

/* Collective. A NULL config takes everything from the environment. With PLAIT_JOIN=1, and no rank
 * or size in the config, it does what plait_comm_join does. */
PLAIT_API plait_status plait_comm_create(const plait_config *config, PLAIT_GIVE plait_comm **comm);
/* Frees the communicator, whatever it returns. It first delivers the messages that were sent, and
 * tells the other ranks that this one is leaving. Pending requests end with PLAIT_ERR_ABORTED, and
 * can still be waited for. If a call that this rank made has failed and nothing has reported that
 * yet, this returns the failure. Communicators that were split from this one keep working. NULL is
 * accepted. */
PLAIT_API plait_status plait_comm_destroy(PLAIT_TAKE plait_comm *comm);
/* Once a communicator has failed, later calls on it return the same error. This gives that error's
 * message, or NULL if there is none. It is valid until the communicator is destroyed. */
PLAIT_API const char *plait_comm_error(PLAIT_KEEP const plait_comm *comm);
/* Both return -1 for NULL. */
PLAIT_API int32_t plait_comm_rank(PLAIT_KEEP const plait_comm *comm);
PLAIT_API int32_t plait_comm_size(PLAIT_KEEP const plait_comm *comm);
/* Sets how long this rank's calls may go without progress. A communicator made by plait_comm_split
 * starts with its parent's timeout. */
PLAIT_API plait_status plait_comm_set_timeout(PLAIT_KEEP plait_comm *comm, double seconds);
/* Gives the calling thread's next call a timeout of its own, in place of its communicator's: that
 * call may go this long without progress. INFINITY means no timeout. It is used up by the next
 * collective, send, receive, probe, split, shrink, grow or destroy, blocking or not, even one that
 * is refused. A collective's time counts from when the earlier ones have ended. */
PLAIT_API plait_status plait_set_next_timeout(double seconds);

/* Collective, like MPI_Comm_split. The ranks that pass the same `color` form a new communicator,
 * called a group, in which they are ordered by `key` and then by their old rank. A rank that passes
 * a negative `color` gets NULL. */
PLAIT_API plait_status plait_comm_split(PLAIT_KEEP plait_comm *comm, int32_t color, int32_t key,
                                        PLAIT_GIVE plait_comm **group);

/* Makes pending and later calls on every rank return PLAIT_ERR_ABORTED. Any thread may call it. */
PLAIT_API void plait_comm_abort(PLAIT_KEEP plait_comm *comm);
/* The ranks that caused the communicator's failure: those that died, or those that a call was
 * waiting for when it timed out. Writes up to `capacity` of them in ascending order, and returns
 * how many there are in all. */
PLAIT_API int32_t plait_comm_failed_ranks(PLAIT_KEEP const plait_comm *comm, int32_t *ranks,
                                          int32_t capacity);
/* After a failure, creates a communicator of the ranks that call this within the timeout, in their
 * old order. The last calls before the failure may have completed on some ranks and not on others,
 * so the program must agree on where to resume. */
PLAIT_API plait_status plait_comm_shrink(PLAIT_KEEP plait_comm *failed,
                                         PLAIT_GIVE plait_comm **survivors);

/* Collective. Admits the processes that wait in plait_comm_join, waiting up to rank 0's `seconds`
 * for the first. Members keep their ranks and newcomers follow. If nobody came, *grown is NULL on
 * every rank. `comm` goes on working. If a member is lost meanwhile, either all the others get the
 * new communicator, which has then failed, or none does and `comm` has failed. */
PLAIT_API plait_status plait_comm_grow(PLAIT_KEEP plait_comm *comm, double seconds,
                                       PLAIT_GIVE plait_comm **grown);
/* Waits, within the timeout, until the job at the configured store or address admits this process.
 * It needs no rank or size, and ignores them. */
PLAIT_API plait_status plait_comm_join(const plait_config *config, PLAIT_GIVE plait_comm **comm);

/* Where a rank is and how this rank reaches it. The strings are valid until the communicator is
 * destroyed. */
typedef struct plait_peer_info {
  size_t struct_size; /* set by the caller */
  int32_t host;       /* hosts are numbered from 0, in the order of their lowest ranks */
  int32_t pid;
  const char *hostname;
  const char *addresses; /* the addresses that it listens on, separated by commas */
  const char *transport; /* self, shm, tcp or mpi */
  const char *launcher;  /* the launcher that started the calling process */
  const char *isa;       /* the instruction set that the calling process reduces with */
} plait_peer_info;

PLAIT_API plait_status plait_comm_get_peer(PLAIT_KEEP const plait_comm *comm, int32_t rank,
                                           plait_peer_info *info);

/* What this rank has done on a communicator. To find a straggler, compare `seconds_waiting` across
 * the ranks: the slowest rank waits least. */
typedef struct plait_counters {
  size_t struct_size;  /* set by the caller */
  uint64_t calls;      /* calls that have ended */
  uint64_t bytes_sent; /* a byte that several ranks of the host read from one place counts once */
  uint64_t bytes_received;
  double seconds_waiting; /* time spent inside calls, waiting for other ranks */
} plait_counters;

PLAIT_API plait_status plait_comm_get_counters(PLAIT_KEEP const plait_comm *comm,
                                               plait_counters *counters);

/* ---- Dtypes ----
 *
 * A conversion of a type that has no counterpart returns PLAIT_ERR_UNSUPPORTED and writes
 * nothing. */

/* The dtype's name in NumPy or ml_dtypes, such as "bfloat16". NULL for an unknown dtype, and for a
 * vector dtype (one with several DLPack lanes). */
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

/* DLPack defines this struct from version 1.0 on. plait can read it even if it was built with an
 * older dlpack.h. */
struct DLManagedTensorVersioned;

typedef int32_t plait_access;
enum { PLAIT_ACCESS_READ = 0, PLAIT_ACCESS_WRITE = 1 };

/* These give the DLTensor inside a managed tensor, which is valid until that is released. They
 * refuse a tensor of another major version of DLPack, and one with padded sub-byte elements. With
 * PLAIT_ACCESS_WRITE they also refuse one that is flagged as read-only or as a copy. */
PLAIT_API plait_status plait_managed_borrow(PLAIT_KEEP const DLManagedTensor *managed,
                                            const DLTensor **tensor);
PLAIT_API plait_status
plait_versioned_borrow(PLAIT_KEEP const struct DLManagedTensorVersioned *managed,
                       plait_access access, const DLTensor **tensor);
/* These call the tensor's deleter, if it has one. A tensor that was refused above must be released
 * too. NULL is accepted. */
PLAIT_API void plait_managed_release(PLAIT_TAKE DLManagedTensor *managed);
PLAIT_API void plait_versioned_release(PLAIT_TAKE struct DLManagedTensorVersioned *managed);

/* ---- Reductions ---- */

/* The first four and PLAIT_REDUCTION_CUSTOM have the same values as in gloo. */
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

/* A user-defined reduction. It computes x[i] = x[i] op y[i] for `n` elements of the dtype that it
 * was registered for; an element of a vector dtype includes all its lanes. x comes from lower ranks
 * than y. The operation must be associative, and need not be commutative. The buffers are aligned
 * and do not overlap. The function may run on a progress thread of plait's, and must not call
 * plait. Returning anything but 0 aborts the communicator on every rank. */
typedef int32_t (*plait_reduce_fn)(void *x, const void *y, size_t n, void *user);

/* Finds a built-in reduction: sum, prod, min, max, avg, band, bor or bxor. NULL for any other
 * name. */
PLAIT_API PLAIT_KEEP const plait_reduction *plait_reduction_find(const char *name);
/* Creates a user-defined reduction, or returns NULL. Give it a function for each dtype with
 * plait_reduction_set. Ranks check that they use the same reduction by comparing names. */
PLAIT_API PLAIT_GIVE plait_reduction *plait_reduction_create(const char *name);
PLAIT_API plait_status plait_reduction_set(PLAIT_KEEP plait_reduction *r, DLDataType dtype,
                                           plait_reduce_fn fn, void *user);
PLAIT_API int32_t plait_reduction_supports(PLAIT_KEEP const plait_reduction *r, DLDataType dtype);
PLAIT_API plait_reduction_type plait_reduction_get_type(PLAIT_KEEP const plait_reduction *r);
PLAIT_API const char *plait_reduction_get_name(PLAIT_KEEP const plait_reduction *r);
/* Computes x[i] = x[i] op y[i] locally, like MPI_Reduce_local. It refuses avg, which is not an
 * operation on two values. */
PLAIT_API plait_status plait_reduction_call(PLAIT_KEEP const plait_reduction *r, DLDataType dtype,
                                            void *x, const void *y, size_t n);
PLAIT_API void plait_reduction_destroy(PLAIT_TAKE plait_reduction *r);

/* ---- Collectives ----
 *
 * If `request` is NULL, a call blocks. Otherwise it starts the operation and returns a request. The
 * DLTensor structs and the counts are copied, but the data and the reduction must stay valid until
 * the request has ended.
 *
 * Every rank must issue a communicator's collectives in the same order. A call that is refused
 * counts in that order too. Elements are matched in row-major order, whatever the shapes and
 * strides, and all counts are in elements. To work in place, pass the same tensor as `in` and
 * `out`. */

PLAIT_API plait_status plait_allreduce(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                       const DLTensor *out, PLAIT_KEEP const plait_reduction *r,
                                       PLAIT_GIVE plait_request **request);
/* One allreduce over arrays of `count` tensors of one dtype, from in[i] to out[i]. The tensors
 * count as one, end to end, so ranks may divide the same total differently. But lists that have the
 * same lengths in a different order are a mismatch. */
PLAIT_API plait_status plait_allreduce_list(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                            const DLTensor *out, size_t count,
                                            PLAIT_KEEP const plait_reduction *r,
                                            PLAIT_GIVE plait_request **request);
/* Only the root's `out` is written. The other ranks may pass NULL. */
PLAIT_API plait_status plait_reduce(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                    const DLTensor *out, PLAIT_KEEP const plait_reduction *r,
                                    int32_t root, PLAIT_GIVE plait_request **request);
/* Rank i's `out` is the reduction of the inputs of ranks 0 to i. Its bits depend on those inputs
 * alone. Both scans refuse avg. */
PLAIT_API plait_status plait_scan(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                  const DLTensor *out, PLAIT_KEEP const plait_reduction *r,
                                  PLAIT_GIVE plait_request **request);
/* Rank i's `out` is what plait_scan gives rank i - 1, bit for bit. Rank 0's is left unchanged. */
PLAIT_API plait_status plait_exscan(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                    const DLTensor *out, PLAIT_KEEP const plait_reduction *r,
                                    PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_broadcast(PLAIT_KEEP plait_comm *comm, const DLTensor *tensor,
                                       int32_t root, PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_barrier(PLAIT_KEEP plait_comm *comm,
                                     PLAIT_GIVE plait_request **request);

/* In the calls below, one or both tensors consist of one block for each rank, back to back in rank
 * order. The blocks have equal lengths, except in the functions whose names end in v, where
 * `counts` gives a length for each rank. Where the other tensor is a single block, it may be this
 * rank's block of the larger tensor, which makes the call work in place. */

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
/* Block j of rank i's `in` becomes block i of rank j's `out`. To work in place, `in_counts` and
 * `out_counts` must be equal. */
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
/* Unlike in MPI, every rank passes all the counts, here and in plait_scatterv. */
PLAIT_API plait_status plait_gatherv(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                     const DLTensor *out, const int64_t *counts, int32_t root,
                                     PLAIT_GIVE plait_request **request);
/* Every rank's `out` is its block of the root's `in`, which may be NULL elsewhere. */
PLAIT_API plait_status plait_scatter(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                     const DLTensor *out, int32_t root,
                                     PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_scatterv(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                      const DLTensor *out, const int64_t *counts, int32_t root,
                                      PLAIT_GIVE plait_request **request);

/* ---- Compression between hosts ---- */

/* The form in which values cross between hosts. Inside a host nothing is compressed. */
typedef int32_t plait_compression;
enum {
  PLAIT_COMPRESS_NONE = 0,
  PLAIT_COMPRESS_BFLOAT16 = 1,
  PLAIT_COMPRESS_INT8 = 2 /* with a scale for each block of 256 values */
};

/* Returns NULL for an unknown form. */
PLAIT_API const char *plait_compression_name(plait_compression form);
/* Takes "none", "bfloat16" or "int8", in any letter case and with blanks around it. */
PLAIT_API plait_status plait_compression_from_name(const char *name, plait_compression *form);

/* As plait_allreduce and plait_reduce_scatter, with fewer bytes on the network and a small error.
 * They take the sum or avg of float32, float64, float16 or bfloat16, and all ranks must give the
 * same form. On one host, and where the form saves nothing, the result is exact.
 *
 * `residual` is NULL, or a tensor of one of those dtypes with as many elements as `in`, which
 * starts as zeros. A call leaves in it what it has dropped, and the next call adds that to its
 * result. */
PLAIT_API plait_status plait_allreduce_compressed(PLAIT_KEEP plait_comm *comm, const DLTensor *in,
                                                  const DLTensor *out,
                                                  PLAIT_KEEP const plait_reduction *r,
                                                  plait_compression form, const DLTensor *residual,
                                                  PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_reduce_scatter_compressed(PLAIT_KEEP plait_comm *comm,
                                                       const DLTensor *in, const DLTensor *out,
                                                       PLAIT_KEEP const plait_reduction *r,
                                                       plait_compression form,
                                                       const DLTensor *residual,
                                                       PLAIT_GIVE plait_request **request);

/* ---- Send and receive ----
 *
 * A receive matches the oldest message with the given sender and tag. That message must have the
 * same dtype and number of elements as `out`. Any int32_t is a valid tag.
 *
 * A send of up to 64 KiB completes without waiting for its receive, as long as the peer holds no
 * more than 256 KiB of this rank's unreceived messages, counting 128 bytes extra for each. Any
 * other send may wait for its receive. So two ranks that both send first can deadlock, unless they
 * start the sends as requests or use plait_sendrecv. */

PLAIT_API plait_status plait_send(PLAIT_KEEP plait_comm *comm, const DLTensor *in, int32_t to,
                                  int32_t tag, PLAIT_GIVE plait_request **request);
PLAIT_API plait_status plait_recv(PLAIT_KEEP plait_comm *comm, const DLTensor *out, int32_t from,
                                  int32_t tag, PLAIT_GIVE plait_request **request);
/* Receives from any rank, like MPI_ANY_SOURCE. Unless `from` is NULL, it is set to the sender's
 * rank, and must stay valid until the request has ended. */
PLAIT_API plait_status plait_recv_any(PLAIT_KEEP plait_comm *comm, const DLTensor *out,
                                      int32_t *from, int32_t tag,
                                      PLAIT_GIVE plait_request **request);

/* For a receiver that does not know a message's length. The two functions below take this as
 * `from`, and fill in `info`, which must stay valid until the request has ended. */
enum { PLAIT_ANY_SOURCE = INT32_MIN };

typedef struct plait_message_info {
  size_t struct_size; /* set by the caller */
  int32_t source;
  DLDataType dtype;
  int64_t count; /* of elements */
} plait_message_info;

/* Like MPI_Probe: waits for a message that no receive has matched, and describes it. The message
 * stays, and the next receive from `info->source` with this tag gets it. */
PLAIT_API plait_status plait_probe(PLAIT_KEEP plait_comm *comm, int32_t from, int32_t tag,
                                   plait_message_info *info, PLAIT_GIVE plait_request **request);
/* Like plait_recv, but the message may have fewer elements than `out`, whose other elements are
 * left unchanged. If it has more, this fills in `info` and fails with PLAIT_ERR_ARGUMENT. The
 * message then stays for another receive, and the communicator goes on working. */
PLAIT_API plait_status plait_recv_up_to(PLAIT_KEEP plait_comm *comm, const DLTensor *out,
                                        int32_t from, int32_t tag, plait_message_info *info,
                                        PLAIT_GIVE plait_request **request);

/* Like MPI_Sendrecv: a plait_send and a plait_recv that run side by side, and end as one call.
 * `from` may be PLAIT_ANY_SOURCE, and `sender` is as plait_recv_any's `from`. The tensors may
 * differ in dtype and length, and must not overlap. If either is refused, nothing is sent. */
PLAIT_API plait_status plait_sendrecv(PLAIT_KEEP plait_comm *comm, const DLTensor *in, int32_t to,
                                      int32_t send_tag, const DLTensor *out, int32_t from,
                                      int32_t recv_tag, int32_t *sender,
                                      PLAIT_GIVE plait_request **request);

/* ---- Shared memory for zero-copy collectives ---- */

/* Collective, though the ranks may ask for different sizes. Allocates zeroed, page-aligned memory
 * that the other ranks on the same host can map. In collectives they then read and write tensors in
 * it directly, with no copy through a staging buffer. This holds on `comm` and on the communicators
 * that are split or shrunk from it. Such tensors can be mixed freely with ordinary ones, and the
 * results have the same bits. A forked child shares the memory with its parent. */
PLAIT_API plait_status plait_alloc(PLAIT_KEEP plait_comm *comm, size_t bytes,
                                   PLAIT_GIVE void **memory);
/* Not collective. The memory stays valid until this call, even after its communicator is destroyed.
 * NULL is accepted. */
PLAIT_API void plait_free(PLAIT_TAKE void *memory);

/* ---- Requests ---- */

/* Waits until the request has ended, frees it, and returns the operation's status. */
PLAIT_API plait_status plait_wait(PLAIT_TAKE plait_request *request);
/* Waits up to `seconds`. Returns 1 if the request has ended, and otherwise 0, in which case the
 * operation goes on. It does not free the request. */
PLAIT_API int32_t plait_wait_for(PLAIT_KEEP plait_request *request, double seconds);
/* Returns 1 if the request has ended, so that plait_wait will return at once. Unlike MPI_Test, it
 * does not free the request. */
PLAIT_API int32_t plait_test(PLAIT_KEEP const plait_request *request);

/* `message` is NULL if `status` is PLAIT_OK, and is valid only during the callback. */
typedef void (*plait_completion_fn)(plait_status status, const char *message, void *user);
/* Registers a callback, at most one for each request. It is called once when the operation ends,
 * before any wait on the request returns. It runs on a progress thread of the communicator's, or on
 * a thread that is waiting inside plait. If the operation has already ended, it is called at once
 * or, from inside another callback, as soon as that returns. It may start and release requests, but
 * must not wait, make a blocking call or destroy a communicator. */
PLAIT_API plait_status plait_request_on_completion(PLAIT_KEEP plait_request *request,
                                                   plait_completion_fn fn, void *user);
/* Frees the handle without waiting, like MPI_Request_free. The operation goes on, and its callback
 * is still called. */
PLAIT_API void plait_request_release(PLAIT_TAKE plait_request *request);

#ifdef __cplusplus
}
#endif

#endif
