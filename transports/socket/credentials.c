/* Proofs and keys from the job's secret, through OpenSSL. */
#include "socket/credentials.h"

#include <string.h>

#include "base/descriptor.h"

#ifdef PLAIT_HAVE_OPENSSL

#include <openssl/err.h>
#include <openssl/evp.h>

static plait_status fail_in_openssl(const char *what) {
  const char *reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return plait_fail(PLAIT_ERR_SYSTEM, "OpenSSL cannot %s: %s", what,
                    reason ? reason : "it gives no reason");
}

void plait_credentials_free(plait_credentials *credentials) {
  if (credentials->context) plait_tls_context_free(credentials->context);
  credentials->context = NULL;
}

static plait_status authenticate(const char *secret, const void *text, size_t size,
                                 uint8_t proof[PLAIT_KEY_BYTES]) {
  plait_forks_hold();
  /* A process may exit while plait's thread is at work, so OpenSSL must not clean up at exit. */
  bool done = OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL) &&
              EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, secret, strlen(secret), text, size,
                        proof, PLAIT_KEY_BYTES, NULL);
  plait_forks_release();
  return done ? PLAIT_OK : fail_in_openssl("compute HMAC-SHA-256 for PLAIT_SECRET");
}

bool plait_proofs_equal(const uint8_t a[PLAIT_KEY_BYTES], const uint8_t b[PLAIT_KEY_BYTES]) {
  return CRYPTO_memcmp(a, b, PLAIT_KEY_BYTES) == 0;
}

plait_status plait_credentials_encrypt(plait_credentials *credentials, const void *text,
                                       size_t size, bool dialling, plait_stream *stream) {
  uint8_t key[PLAIT_KEY_BYTES];
  plait_status status = authenticate(credentials->secret, text, size, key);
  if (status != PLAIT_OK) return status;
  if (!credentials->context) credentials->context = plait_tls_context_create();
  if (credentials->context)
    stream->tls = plait_tls_create(credentials->context, stream->descriptor, dialling, key);
  OPENSSL_cleanse(key, sizeof key);
  return stream->tls ? PLAIT_OK : fail_in_openssl("set up TLS 1.3 for PLAIT_TLS");
}

#else

/* The settings are refused before it comes to this. */
static plait_status refuse(const char *setting) {
  return plait_fail(PLAIT_ERR_UNSUPPORTED, "%s needs a build with OpenSSL", setting);
}

void plait_credentials_free(plait_credentials *credentials) { (void)credentials; }

static plait_status authenticate(const char *secret, const void *text, size_t size,
                                 uint8_t proof[PLAIT_KEY_BYTES]) {
  (void)secret, (void)text, (void)size, (void)proof;
  return refuse("PLAIT_SECRET");
}

/* Without a secret every proof is zeros, and timing has nothing to give away. */
bool plait_proofs_equal(const uint8_t a[PLAIT_KEY_BYTES], const uint8_t b[PLAIT_KEY_BYTES]) {
  return memcmp(a, b, PLAIT_KEY_BYTES) == 0;
}

plait_status plait_credentials_encrypt(plait_credentials *credentials, const void *text,
                                       size_t size, bool dialling, plait_stream *stream) {
  (void)credentials, (void)text, (void)size, (void)dialling, (void)stream;
  return refuse("PLAIT_TLS");
}

#endif

plait_status plait_credentials_prove(const plait_credentials *credentials, const void *text,
                                     size_t size, uint8_t proof[PLAIT_KEY_BYTES]) {
  memset(proof, 0, PLAIT_KEY_BYTES);
  return credentials->secret ? authenticate(credentials->secret, text, size, proof) : PLAIT_OK;
}
