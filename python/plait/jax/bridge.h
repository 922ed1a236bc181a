/* The interface between XLA's handler and the extension. It depends on neither's headers, since the
 * handler is compiled where only jaxlib's are at hand, and the extension where only plait's are. */
#ifndef PLAIT_JAX_BRIDGE_H
#define PLAIT_JAX_BRIDGE_H

#include <stdint.h>

#define PLAIT_JAX_API __attribute__((visibility("default")))

typedef struct {
  void *data; /* packed, in row-major order */
  int64_t count;
} plait_jax_array;

/* Makes the call whose description _native.describe packed. Returns NULL, or an error message. */
PLAIT_JAX_API const char *plait_jax_run(const void *description, plait_jax_array in,
                                        plait_jax_array out);

#endif
