/* TLS 1.3 through OpenSSL. There are no certificates: the key that both ends hold authenticates
 * them, and an ephemeral exchange keeps a recording safe if that key leaks later. */
#include "socket/tls.h"

#ifdef PLAIT_HAVE_OPENSSL

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "socket/plain_io.h"

enum {
  RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH,
  /* RFC 8446, section 5.5, allows AES-GCM 2^24.5 records under one key. */
  RECORDS_PER_KEY = 1 << 16,
};

static const char identity[] = "plait";

struct plait_tls {
  SSL *ssl;
  BIO_METHOD *method;
  int descriptor;
  uint8_t key[PLAIT_KEY_BYTES];
  size_t unfinished; /* the bytes in a record that the kernel has not taken whole */
  uint32_t records;  /* sent under the present key */
  bool ended;
  int cause; /* once ended: the errno to report */
};

static void end(plait_tls *tls, int cause) {
  if (!tls->ended) tls->cause = cause;
  tls->ended = true;
}

/* OpenSSL's own socket BIO uses write, which raises SIGPIPE. */
static int move(BIO *bio, void *bytes, int size, int direction) {
  plait_tls *tls = BIO_get_data(bio);
  struct iovec part = {bytes, (size_t)size};
  ssize_t moved = direction == BIO_FLAGS_WRITE ? plait_plain_send(tls->descriptor, &part, 1)
                                               : plait_plain_receive(tls->descriptor, &part, 1);
  if (moved < 0) end(tls, errno);
  BIO_clear_retry_flags(bio);
  if (moved == 0) BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
  return moved > 0 ? (int)moved : -1;
}

static int write_socket(BIO *bio, const char *bytes, int size) {
  return move(bio, (void *)bytes, size, BIO_FLAGS_WRITE);
}

static int read_socket(BIO *bio, char *bytes, int size) {
  return move(bio, bytes, size, BIO_FLAGS_READ);
}

static long control_socket(BIO *bio, int command, long number, void *pointer) {
  (void)bio, (void)number, (void)pointer;
  return command == BIO_CTRL_FLUSH;
}

static int make_session(SSL *ssl, SSL_SESSION **made) {
  static const unsigned char aes_128_gcm_sha256[] = {0x13, 0x01};
  const plait_tls *tls = SSL_get_app_data(ssl);
  SSL_SESSION *session = SSL_SESSION_new();
  if (!session || !SSL_SESSION_set1_master_key(session, tls->key, sizeof tls->key) ||
      !SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, aes_128_gcm_sha256)) ||
      !SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION)) {
    SSL_SESSION_free(session);
    return 0;
  }
  *made = session;
  return 1;
}

static int offer_key(SSL *ssl, const EVP_MD *digest, const unsigned char **name, size_t *name_size,
                     SSL_SESSION **session) {
  (void)digest;
  *name = (const unsigned char *)identity;
  *name_size = strlen(identity);
  return make_session(ssl, session);
}

static int find_key(SSL *ssl, const unsigned char *name, size_t name_size, SSL_SESSION **session) {
  (void)name, (void)name_size;
  return make_session(ssl, session);
}

plait_tls_context *plait_tls_context_create(void) {
  plait_forks_hold();
  SSL_CTX *context = SSL_CTX_new(TLS_method());
  if (context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
      SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") &&
      SSL_CTX_set_num_tickets(context, 0)) {
    SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_psk_use_session_callback(context, offer_key);
    SSL_CTX_set_psk_find_session_callback(context, find_key);
  } else {
    SSL_CTX_free(context);
    context = NULL;
  }
  plait_forks_release();
  return context;
}

void plait_tls_context_free(plait_tls_context *context) { SSL_CTX_free(context); }

static bool attach(plait_tls *tls, SSL_CTX *context) {
  tls->method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, identity);
  tls->ssl = SSL_new(context);
  if (!tls->method || !tls->ssl || !SSL_set_app_data(tls->ssl, tls)) return false;
  BIO_meth_set_write(tls->method, write_socket);
  BIO_meth_set_read(tls->method, read_socket);
  BIO_meth_set_ctrl(tls->method, control_socket);
  BIO *bio = BIO_new(tls->method);
  if (!bio) return false;
  BIO_set_data(bio, tls);
  BIO_set_init(bio, 1);
  SSL_set_bio(tls->ssl, bio, bio);
  return true;
}

plait_tls *plait_tls_create(plait_tls_context *context, int descriptor, bool dialling,
                            const uint8_t key[PLAIT_KEY_BYTES]) {
  plait_tls *tls = calloc(1, sizeof *tls);
  if (!tls) return NULL;
  tls->descriptor = descriptor;
  memcpy(tls->key, key, sizeof tls->key);
  plait_forks_hold();
  bool attached = attach(tls, context);
  plait_forks_release();
  if (!attached) {
    plait_tls_free(tls);
    return NULL;
  }
  if (dialling)
    SSL_set_connect_state(tls->ssl);
  else
    SSL_set_accept_state(tls->ssl);
  return tls;
}

void plait_tls_free(plait_tls *tls) {
  if (!tls) return;
  SSL_free(tls->ssl);
  BIO_meth_free(tls->method);
  OPENSSL_cleanse(tls->key, sizeof tls->key);
  free(tls);
}

/* The stream's result after a call that moved nothing. SSL_get_error won't do: it trusts this
 * thread's queue of errors, where the application may have left some of its own. */
static int stalled(plait_tls *tls) {
  if (!tls->ended && BIO_should_retry(SSL_get_rbio(tls->ssl))) return 0;
  end(tls, EPROTO);
  ERR_clear_error();
  errno = tls->cause;
  return -1;
}

static SSL *begin_call(plait_tls *tls) {
  BIO_clear_retry_flags(SSL_get_rbio(tls->ssl));
  return tls->ssl;
}

int plait_tls_negotiate(plait_tls *tls, bool *writing) {
  plait_forks_hold();
  int result = SSL_do_handshake(begin_call(tls));
  plait_forks_release();
  *writing = SSL_want_write(tls->ssl);
  if (result != 1) return stalled(tls);
  /* A server that ignores the key and shows a certificate completes a handshake too. */
  if (SSL_session_reused(tls->ssl)) return 1;
  end(tls, EPROTO);
  return stalled(tls);
}

void plait_tls_read_ahead(plait_tls *tls) { SSL_set_read_ahead(tls->ssl, 1); }

static size_t gather(uint8_t *record, size_t limit, const struct iovec *parts, int part_count) {
  size_t size = 0;
  for (int i = 0; i < part_count && size < limit; i++) {
    size_t taken = PLAIT_MIN(parts[i].iov_len, limit - size);
    if (taken) memcpy(record + size, parts[i].iov_base, taken);
    size += taken;
  }
  return size;
}

/* Each call sends one record. OpenSSL needs a stalled record to be offered again unchanged, and the
 * caller does that only after a result of 0, not after a short count. */
ssize_t plait_tls_send(plait_tls *tls, const struct iovec *parts, int part_count) {
  uint8_t record[RECORD_BYTES];
  size_t limit = tls->unfinished ? tls->unfinished : sizeof record;
  const void *bytes = parts->iov_base;
  size_t size = PLAIT_MIN(parts->iov_len, limit), sent;
  if (size < limit && part_count > 1) {
    size = gather(record, limit, parts, part_count);
    bytes = record;
  }
  if (tls->records == RECORDS_PER_KEY) {
    SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED);
    tls->records = 0;
  }
  tls->unfinished = size;
  if (!SSL_write_ex(begin_call(tls), bytes, size, &sent)) return stalled(tls);
  tls->unfinished = 0;
  tls->records++;
  return (ssize_t)sent;
}

ssize_t plait_tls_receive(plait_tls *tls, const struct iovec *parts, int part_count) {
  size_t total = 0;
  for (int i = 0; i < part_count; i++) {
    for (size_t done = 0, received; done < parts[i].iov_len; done += received, total += received) {
      /* Once there is something to return, asking the kernel again would mostly find nothing. */
      if (total && !SSL_has_pending(tls->ssl)) return (ssize_t)total;
      if (!SSL_read_ex(begin_call(tls), (char *)parts[i].iov_base + done, parts[i].iov_len - done,
                       &received)) {
        int result = stalled(tls);
        return total ? (ssize_t)total : result;
      }
    }
  }
  return (ssize_t)total;
}

#endif
