/* A plait_config merged with the environment, checked and parsed. */
#ifndef PLAIT_BASE_SETTINGS_H
#define PLAIT_BASE_SETTINGS_H

#include "base/clock.h"
#include "base/common.h"
#include "base/isa.h"
#include "base/log.h"

typedef enum {
  PLAIT_TRANSPORT_AUTO,
  PLAIT_TRANSPORT_TCP,
  PLAIT_TRANSPORT_MPI
} plait_transport_choice;

/* The values of PLAIT_TRANSPORT, indexed by plait_transport_choice and followed by NULL. */
extern const char *const plait_transport_names[];

#define PLAIT_DEFAULT_KEEPALIVE (20 * PLAIT_SECOND)

/* The strings belong to this struct. They are trimmed, and NULL where nothing was set. */
typedef struct {
  int32_t rank, size; /* -1: ask the launcher */
  char *master_addr;
  int32_t master_port; /* -1 if unset */
  plait_time timeout;
  plait_time keepalive; /* the silence after which a host counts as lost */
  plait_transport_choice transport;
  plait_isa isa; /* the limit, for plait_isa_choose */
  plait_log_level log;
  char *network_interface;
  uint16_t first_port, last_port; /* 0: any */
  char *host;
  char *secret;
  bool tls;
  char *trace;
  char *store_url;
  bool master_in_config, store_url_in_config; /* rather than in the environment */
  const plait_store *store;
  plait_store store_copy; /* to which `store` points, since the program's need not last */
  int32_t (*interrupted)(void *user);
  void *interrupted_user;
  /* MPI and a job that grows have an allgather of their own, and set these after the settings are
   * read. Start-up then calls it, once or twice, in place of any rendezvous. If it fails, it sets
   * the last error. */
  plait_status (*allgather)(void *user, const void *mine, void *all, size_t bytes_each);
  void *allgather_user;
} plait_settings;

/* `config` may be NULL. On failure there is nothing to free. */
plait_status plait_settings_read(const plait_config *config, plait_settings *settings);
/* On failure there is nothing to free, though that does no harm. */
plait_status plait_settings_copy(const plait_settings *settings, plait_settings *copy);
void plait_settings_free(plait_settings *settings);

/* The variable of each setting, from index 0 on, and then NULL. */
const char *plait_setting_variable(size_t index);

/* Reads only PLAIT_ISA, for a call that has no communicator. */
plait_status plait_settings_read_isa(plait_isa *isa);

/* These read any environment variable, such as a launcher's. The value is NULL if it is unset or
 * blank. Only the copy is trimmed, and the caller frees it. */
const char *plait_variable(const char *name);
plait_status plait_variable_copy(const char *name, char **text);
/* For a variable that is on or off, and off if it is unset. */
plait_status plait_variable_switch(const char *name, bool *is_on);
/* Blanks around the number are allowed. The error names the setting `name`. */
plait_status plait_parse_integer(const char *name, const char *text, int32_t least, int32_t most,
                                 int32_t *value);

#endif
