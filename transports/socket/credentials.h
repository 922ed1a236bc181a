/* What PLAIT_SECRET and PLAIT_TLS give a connection: proofs, and a context for TLS. */
#ifndef PLAIT_SOCKET_CREDENTIALS_H
#define PLAIT_SOCKET_CREDENTIALS_H

#include "base/settings.h"
#include "socket/stream.h"
#include "socket/tls.h"

/* One thread uses it at a time. OpenSSL is started only by the first proof. */
typedef struct {
  const char *secret; /* borrowed; NULL if there is none */
  bool tls;
  plait_tls_context *context; /* made by the first connection that needs it */
} plait_credentials;

void plait_credentials_free(plait_credentials *credentials);

/* HMAC-SHA-256 of `text` under the secret, or zeros if there is no secret. */
plait_status plait_credentials_prove(const plait_credentials *credentials, const void *text,
                                     size_t size, uint8_t proof[PLAIT_KEY_BYTES]);
/* In constant time. */
bool plait_proofs_equal(const uint8_t a[PLAIT_KEY_BYTES], const uint8_t b[PLAIT_KEY_BYTES]);

/* Puts the stream under TLS, with a key derived from the secret and `text`. */
plait_status plait_credentials_encrypt(plait_credentials *credentials, const void *text,
                                       size_t size, bool dialling, plait_stream *stream);

#endif
