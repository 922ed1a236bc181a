/* The interface of a key-value store through which ranks can meet, and the built-in stores. */
#ifndef PLAIT_BOOTSTRAP_STORE_STORE_H
#define PLAIT_BOOTSTRAP_STORE_STORE_H

#include "bootstrap/exchange.h"
#include "bootstrap/url.h"

typedef struct {
  plait_store calls; /* a failure other than an absent key sets the last error */
  /* These two may be NULL. A store that can remove keys is left as it was found. */
  void (*remove)(void *user, const char *key);
  void (*close)(void *user);
  plait_address reachable_address; /* as in plait_exchange */
} plait_store_client;

/* All borrow the settings and the endpoint until they are closed. */
plait_store_client plait_framework_store(const plait_settings *settings);
plait_status plait_directory_store_open(const char *path, plait_store_client *store);
plait_status plait_redis_store_open(const plait_settings *settings, plait_url *url,
                                    plait_store_client *store);
/* The store of torchrun's agent. */
plait_status plait_torch_store_open(const plait_settings *settings, plait_endpoint *endpoint,
                                    plait_store_client *store);

/* Takes the store, also on failure. */
plait_status plait_store_exchange_open(const plait_settings *settings, plait_store_client store,
                                       plait_exchange **exchange);

#endif
