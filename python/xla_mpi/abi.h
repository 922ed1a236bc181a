/* What the shim needs of MPItrampoline's ABI, version 2.9. Its handles are as wide as a pointer,
 * and the library that is loaded chooses their values, and those of all constants. */
#ifndef PLAIT_XLA_MPI_ABI_H
#define PLAIT_XLA_MPI_ABI_H

#define ABI_EXPORT __attribute__((visibility("default")))

enum { ABI_SUCCESS = 0, ABI_FAILURE = 1, ABI_MAX_ERROR_STRING = 1024 };

/* Keeps the message for this thread's next MPI_Error_string, and returns ABI_FAILURE. */
__attribute__((format(printf, 1, 2))) int abi_fail(const char *format, ...);
/* The same, and prints the message, for a caller that may ignore the result. */
int abi_fail_and_print(const char *message);

#endif
