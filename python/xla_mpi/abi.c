/* The ABI's version, and its errors. */
#include "abi.h"

#include <stdarg.h>
#include <stdio.h>

ABI_EXPORT const int mpiabi_version_major = 2, mpiabi_version_minor = 9, mpiabi_version_patch = 0;
/* The loader only prints these. */
ABI_EXPORT const int mpiwrapper_version_major = 0, mpiwrapper_version_minor = 0,
                     mpiwrapper_version_patch = 0;
ABI_EXPORT const int MPIABI_SUCCESS = ABI_SUCCESS;

static int is_loaded_by_jaxlib;
static _Thread_local char last_error[ABI_MAX_ERROR_STRING];

/* The loader calls this once. */
ABI_EXPORT void mpiwrapper_export_fortran_constants_(void) { is_loaded_by_jaxlib = 1; }

ABI_EXPORT int plait_xla_is_loaded_by_jaxlib(void) { return is_loaded_by_jaxlib; }

int abi_fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(last_error, sizeof last_error, format, arguments);
  va_end(arguments);
  return ABI_FAILURE;
}

int abi_fail_and_print(const char *message) {
  (void)fprintf(stderr, "%s\n", message);
  return abi_fail("%s", message);
}

ABI_EXPORT int MPIABI_Error_string(int code, char *text, int *length) {
  *length = snprintf(text, ABI_MAX_ERROR_STRING, "%s", code == ABI_SUCCESS ? "" : last_error);
  return ABI_SUCCESS;
}
