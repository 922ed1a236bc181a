/* A plait_config merged with the environment, checked and parsed. */
#ifndef PLAIT_BASE_SETTINGS_H
#define PLAIT_BASE_SETTINGS_H

#include "base/clock.h"
#include "base/common.h"
#include "base/log.h"

/* The widest kernels that may be used. PLAIT_ISA_AUTO is the widest that the processor has. */
typedef enum {
  PLAIT_ISA_SCALAR,
  PLAIT_ISA_NEON,
  PLAIT_ISA_AVX2,
  PLAIT_ISA_AVX512,
  PLAIT_ISA_AUTO
} plait_isa;

typedef enum {
  PLAIT_TRANSPORT_AUTO,
  PLAIT_TRANSPORT_TCP,
  PLAIT_TRANSPORT_MPI
} plait_transport_choice;

/* By plait_transport_choice, and then NULL. */
extern const char *const plait_transport_names[];

/* The texts are owned, trimmed, and NULL where nothing was set. */
typedef struct {
  int32_t rank, size; /* -1: ask the launcher */
  char *master_addr;
  int32_t master_port; /* -1 if unset */
  plait_time timeout;
  plait_transport_choice transport;
  plait_isa isa;
  plait_log_level log;
  char *network_interface;
  uint16_t first_port, last_port; /* 0: any */
  char *host;
  char *secret;
  bool tls;
  char *trace;
  char *store_url;
  bool master_in_config, store_url_in_config; /* so not from the environment */
  const plait_store *store;
  int32_t (*interrupted)(void *user);
  void *interrupted_user;
  /* For a library that has a collective of its own, and sets these after the settings are read. It
   * replaces any rendezvous, is called once or twice, and sets the last error if it fails. */
  plait_status (*allgather)(void *user, const void *mine, void *all, size_t bytes_each);
  void *allgather_user;
} plait_settings;

/* `config` may be NULL. On failure there is nothing to free. */
plait_status plait_settings_read(const plait_config *config, plait_settings *settings);
void plait_settings_free(plait_settings *settings);

/* PLAIT_ISA alone, for work that has no communicator. */
plait_status plait_settings_read_isa(plait_isa *isa);
const char *plait_isa_name(plait_isa isa);

/* For the launchers' own variables. NULL if it is unset or blank; only the copy is trimmed. */
const char *plait_variable(const char *name);
plait_status plait_variable_copy(const char *name, char **text);
/* Blanks around the number are allowed. The error names the setting `name`. */
plait_status plait_parse_integer(const char *name, const char *text, int32_t least, int32_t most,
                                 int32_t *value);

#endif
