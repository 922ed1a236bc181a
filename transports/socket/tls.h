/* TLS 1.3 with a pre-shared key, over a non-blocking socket. Only a build with OpenSSL has it. */
#ifndef PLAIT_SOCKET_TLS_H
#define PLAIT_SOCKET_TLS_H

#include <sys/types.h>
#include <sys/uio.h>

#include "base/common.h"

enum { PLAIT_KEY_BYTES = 32 };

typedef struct plait_tls plait_tls;
/* What connections share. They may outlive it. */
typedef struct ssl_ctx_st plait_tls_context;

/* Both give NULL on failure. */
plait_tls_context *plait_tls_context_create(void);
plait_tls *plait_tls_create(plait_tls_context *context, int descriptor, bool dialling,
                            const uint8_t key[PLAIT_KEY_BYTES]);
void plait_tls_context_free(plait_tls_context *context);
void plait_tls_free(plait_tls *tls);

/* 1 once both ends have shown the key; otherwise as a stream's result, and after 0 `*writing` is
 * the direction to poll. Whatever TLS itself rejects is EPROTO, here and below. */
int plait_tls_negotiate(plait_tls *tls, bool *writing);

/* From now on a receive may take more from the socket than it returns. */
void plait_tls_read_ahead(plait_tls *tls);

ssize_t plait_tls_send(plait_tls *tls, const struct iovec *parts, int part_count);
ssize_t plait_tls_receive(plait_tls *tls, const struct iovec *parts, int part_count);

#endif
