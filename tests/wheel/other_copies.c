/* Stands for other copies of libuv, OpenSSL and hiredis. Preloaded, it is first in every search for
 * a symbol, and ends the process that calls it. */
#include <stdlib.h>

void uv_loop_init(void) { abort(); }
void OPENSSL_init_crypto(void) { abort(); }
void SSL_CTX_new(void) { abort(); }
void redisReaderCreate(void) { abort(); }
