/* Adds error messages to a store that the program has supplied, whose calls give only a status. */
#include "bootstrap/store/store.h"

static plait_status explain(plait_status status, const char *call, const char *key) {
  if (status == PLAIT_OK) return status;
  bool usable = plait_is_status(status) && status != PLAIT_ERR_TIMEOUT;
  return plait_fail(usable ? status : PLAIT_ERR_SYSTEM, "the program's store gave %s for %s of %s",
                    plait_status_name(status), call, key);
}

static plait_status set(void *user, const char *key, const void *value, size_t size) {
  const plait_store *store = user;
  return explain(store->set(store->user, key, value, size), "a set", key);
}

static plait_status get(void *user, const char *key, double seconds, void *value, size_t capacity,
                        size_t *size) {
  const plait_store *store = user;
  plait_status status = store->get(store->user, key, seconds, value, capacity, size);
  return status == PLAIT_ERR_TIMEOUT ? status : explain(status, "a get", key);
}

plait_store_client plait_framework_store(const plait_settings *settings) {
  return (plait_store_client){.calls = {.user = (void *)settings->store, .set = set, .get = get}};
}
