/* The table of settings, and the one place where the environment is read. */
#include "base/settings.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { UNSET = -1, DEFAULT_TIMEOUT_SECONDS = 600 };
/* The kernel times its probes in whole seconds, and stops retransmitting after 15 minutes. */
enum { LEAST_KEEPALIVE_SECONDS = 3, MOST_KEEPALIVE_SECONDS = 900 };

static const char blanks[] = " \t\r\n\v\f";

static bool is_blank(const char *text) { return !text || !text[strspn(text, blanks)]; }

static char *trimmed_copy(const char *text) {
  text += strspn(text, blanks);
  size_t length = strlen(text);
  while (length && strchr(blanks, text[length - 1])) length--;
  return strndup(text, length);
}

const char *plait_variable(const char *name) {
  const char *text = getenv(name);
  return is_blank(text) ? NULL : text;
}

plait_status plait_variable_copy(const char *name, char **text) {
  const char *raw = plait_variable(name);
  *text = raw ? trimmed_copy(raw) : NULL;
  return raw && !*text ? plait_fail_memory(name) : PLAIT_OK;
}

/* Reads a decimal number and the blanks after it. Returns what follows, or NULL. */
static const char *scan_integer(const char *text, int32_t least, int32_t most, int32_t *value) {
  char *end;
  long long number = strtoll(text, &end, 10);
  if (end == text || number < least || number > most) return NULL;
  *value = (int32_t)number;
  return end + strspn(end, blanks);
}

plait_status plait_parse_integer(const char *name, const char *text, int32_t least, int32_t most,
                                 int32_t *value) {
  const char *rest = scan_integer(text, least, most, value);
  if (rest && !*rest) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s is \"%.64s\", but must be a whole number from %d to %d",
                    name, text, least, most);
}

static plait_status parse_choice(const char *name, const char *text, const char *const *choices,
                                 int *index) {
  char list[128] = "";
  for (*index = 0; choices[*index]; ++*index) {
    if (strcasecmp(text, choices[*index]) == 0) return PLAIT_OK;
    size_t used = strlen(list);
    (void)snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "", choices[*index]);
  }
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s is \"%.64s\", but must be one of %s", name, text, list);
}

static plait_status parse_port(const char *name, const char *text, plait_settings *settings) {
  return plait_parse_integer(name, text, 1, UINT16_MAX, &settings->master_port);
}

static plait_status parse_ports(const char *name, const char *text, plait_settings *settings) {
  int32_t first = 0;
  const char *rest = scan_integer(text, 1, UINT16_MAX, &first);
  int32_t last = first;
  if (rest && (*rest == '-' || *rest == ':'))
    rest = scan_integer(rest + 1, first, UINT16_MAX, &last);
  if (!rest || *rest)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "%s is \"%.64s\", but must be a range of ports, as 5000-5100", name, text);
  settings->first_port = (uint16_t)first;
  settings->last_port = (uint16_t)last;
  return PLAIT_OK;
}

static plait_status set_timeout(const char *name, double seconds, plait_settings *settings) {
  if (!(seconds > 0))
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is %g, but must be above 0 seconds", name, seconds);
  settings->timeout = PLAIT_MAX(plait_time_from_seconds(seconds), 1);
  return PLAIT_OK;
}

static plait_status set_keepalive(const char *name, double seconds, plait_settings *settings) {
  if (!(seconds >= LEAST_KEEPALIVE_SECONDS && seconds <= MOST_KEEPALIVE_SECONDS))
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s is %g, but must be from %d to %d seconds", name,
                      seconds, LEAST_KEEPALIVE_SECONDS, MOST_KEEPALIVE_SECONDS);
  settings->keepalive = plait_time_from_seconds(seconds);
  return PLAIT_OK;
}

static plait_status parse_seconds(const char *name, const char *text, double *seconds) {
  /* The program's own locale may want a decimal comma. */
  locale_t c_locale = newlocale(LC_NUMERIC_MASK, "C", NULL);
  if (!c_locale) return plait_fail_memory(name);
  char *end;
  *seconds = strtod_l(text, &end, c_locale);
  freelocale(c_locale);
  if (*end)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "%s is \"%.64s\", but must be a number of seconds, as 60 or 7.5", name, text);
  return PLAIT_OK;
}

static plait_status parse_transport(const char *name, const char *text, plait_settings *settings) {
  int index;
  plait_status status = parse_choice(name, text, plait_transport_names, &index);
  settings->transport = (plait_transport_choice)index;
  return status;
}

static plait_status parse_isa(const char *name, const char *text, plait_settings *settings) {
  int index;
  plait_status status = parse_choice(name, text, plait_isa_names, &index);
  settings->isa = (plait_isa)index;
  return status;
}

static plait_status parse_log(const char *name, const char *text, plait_settings *settings) {
  static const char *const levels[] = {"off", "error", "info", "debug", NULL};
  int index;
  plait_status status = parse_choice(name, text, levels, &index);
  settings->log = (plait_log_level)index;
  return status;
}

static plait_status parse_switch(const char *name, const char *text, bool *is_on) {
  static const char *const pairs[] = {"0", "1", "false", "true", "off", "on", "no", "yes", NULL};
  int index;
  plait_status status = parse_choice(name, text, pairs, &index);
  *is_on = index % 2;
  return status;
}

plait_status plait_variable_switch(const char *name, bool *is_on) {
  char *text;
  *is_on = false;
  plait_status status = plait_variable_copy(name, &text);
  if (text) status = parse_switch(name, text, is_on);
  free(text);
  return status;
}

static plait_status parse_tls(const char *name, const char *text, plait_settings *settings) {
  return parse_switch(name, text, &settings->tls);
}

const char *const plait_transport_names[] = {"auto", "tcp", "mpi", NULL};

typedef enum { FIELD_TEXT, FIELD_INTEGER, FIELD_SECONDS } field_kind;

typedef struct {
  const char *variable;
  const char *name_in_config; /* for messages */
  size_t field;               /* in plait_config */
  field_kind kind;
  /* If this is NULL, the string is stored unparsed, at `text_offset` in plait_settings. */
  plait_status (*parse)(const char *name, const char *text, plait_settings *settings);
  size_t text_offset;
  /* FIELD_SECONDS has these in place of `parse`. */
  plait_status (*set_seconds)(const char *name, double seconds, plait_settings *settings);
  double unset_seconds;
} setting;

#define SOURCE(variable, field) \
#variable, "plait_config." #field " (" #variable ")", offsetof(plait_config, field)
#define PARSED(variable, field, kind, parse) \
  { SOURCE(variable, field), kind, parse, 0, NULL, 0 }
#define STRING(variable, field) \
  { SOURCE(variable, field), FIELD_TEXT, NULL, offsetof(plait_settings, field), NULL, 0 }
#define SECONDS(variable, field, set, unset) \
  { SOURCE(variable, field), FIELD_SECONDS, NULL, 0, set, unset }

/* RANK and WORLD_SIZE are not here: they are one launcher's variables among several. */
static const setting isa_setting = PARSED(PLAIT_ISA, isa, FIELD_TEXT, parse_isa);
static const setting table[] = {
    STRING(MASTER_ADDR, master_addr),
    PARSED(MASTER_PORT, master_port, FIELD_INTEGER, parse_port),
    STRING(PLAIT_STORE, store_url),
    SECONDS(PLAIT_TIMEOUT, timeout, set_timeout, UNSET),
    /* A program that was built before this field existed leaves it 0. */
    SECONDS(PLAIT_KEEPALIVE, keepalive, set_keepalive, 0),
    PARSED(PLAIT_TRANSPORT, transport, FIELD_TEXT, parse_transport),
    STRING(PLAIT_INTERFACE, network_interface),
    PARSED(PLAIT_PORTS, ports, FIELD_TEXT, parse_ports),
    STRING(PLAIT_HOST, host),
    STRING(PLAIT_SECRET, secret),
    PARSED(PLAIT_TLS, tls, FIELD_INTEGER, parse_tls),
    PARSED(PLAIT_LOG, log, FIELD_TEXT, parse_log),
    STRING(PLAIT_TRACE, trace),
};

const char *plait_setting_variable(size_t index) {
  if (index < PLAIT_LENGTH(table)) return table[index].variable;
  return index == PLAIT_LENGTH(table) ? isa_setting.variable : NULL;
}

static bool is_string(const setting *row) { return row->kind == FIELD_TEXT && !row->parse; }

static plait_status parse_text(const setting *row, const char *name, const char *text,
                               plait_settings *settings) {
  if (row->parse) return row->parse(name, text, settings);
  double seconds = 0;
  plait_status status = parse_seconds(name, text, &seconds);
  return status == PLAIT_OK ? row->set_seconds(name, seconds, settings) : status;
}

static char **string_field(const setting *row, plait_settings *settings) {
  return (char **)(void *)((char *)settings + row->text_offset);
}

static plait_status read_setting(const setting *row, const plait_config *config,
                                 plait_settings *settings) {
  const void *field = (const char *)config + row->field;
  const char *name = row->name_in_config;
  const char *given = NULL;
  char digits[16];
  if (row->kind == FIELD_TEXT) {
    given = *(const char *const *)field;
  } else if (row->kind == FIELD_SECONDS) {
    double seconds = *(const double *)field;
    if (seconds != row->unset_seconds) return row->set_seconds(name, seconds, settings);
  } else if (*(const int32_t *)field != UNSET) {
    (void)snprintf(digits, sizeof digits, "%d", *(const int32_t *)field);
    given = digits;
  }
  if (is_blank(given)) {
    name = row->variable;
    given = plait_variable(name);
    if (!given) return PLAIT_OK;
  }
  char *text = trimmed_copy(given);
  if (!text) return plait_fail_memory(name);
  if (is_string(row)) {
    *string_field(row, settings) = text;
    return PLAIT_OK;
  }
  plait_status status = parse_text(row, name, text, settings);
  free(text);
  return status;
}

static plait_status check_config(const plait_config *config) {
  if (config->struct_size != sizeof *config)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "plait_config.struct_size is %zu, not %zu: start from plait_config_init",
                      config->struct_size, sizeof *config);
  if (config->rank < UNSET)
    return plait_fail(PLAIT_ERR_ARGUMENT, "plait_config.rank (RANK) is %d, but ranks start at 0",
                      config->rank);
  if (config->size < 1 && config->size != UNSET)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "plait_config.size (WORLD_SIZE) is %d, but a job has at least one rank",
                      config->size);
  const plait_store *store = config->store;
  if (store && store->struct_size < sizeof *store)
    return plait_fail(PLAIT_ERR_ARGUMENT, "plait_store.struct_size is %zu, not %zu",
                      store->struct_size, sizeof *store);
  if (store && !(store->set && store->get))
    return plait_fail(PLAIT_ERR_ARGUMENT, "a plait_store needs both set and get");
  return PLAIT_OK;
}

static plait_status check_security(const plait_settings *settings) {
#ifndef PLAIT_HAVE_OPENSSL
  if (settings->secret || settings->tls)
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "%s is set, but plait was built without OpenSSL",
                      settings->secret ? "PLAIT_SECRET" : "PLAIT_TLS");
#endif
  if (settings->tls && !settings->secret)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "PLAIT_TLS needs PLAIT_SECRET, from which it takes its key");
  return PLAIT_OK;
}

void plait_config_init(plait_config *config) {
  if (!config) return;
  *config = (plait_config){.struct_size = sizeof *config,
                           .rank = UNSET,
                           .size = UNSET,
                           .master_port = UNSET,
                           .tls = UNSET,
                           .timeout = UNSET};
}

static void keep_store(plait_settings *settings, const plait_store *store) {
  if (!store) return;
  settings->store_copy = *store;
  settings->store = &settings->store_copy;
}

plait_status plait_settings_read(const plait_config *config, plait_settings *settings) {
  plait_config unset;
  plait_config_init(&unset);
  if (!config) config = &unset;
  *settings = (plait_settings){.master_port = UNSET,
                               .timeout = DEFAULT_TIMEOUT_SECONDS * PLAIT_SECOND,
                               .keepalive = PLAIT_DEFAULT_KEEPALIVE,
                               .isa = PLAIT_ISA_AUTO};
  plait_status status = check_config(config);
  if (status != PLAIT_OK) return status;

  settings->rank = config->rank;
  settings->size = config->size;
  keep_store(settings, config->store);
  settings->interrupted = config->interrupted;
  settings->interrupted_user = config->interrupted_user;
  settings->master_in_config = !is_blank(config->master_addr) || config->master_port != UNSET;
  settings->store_url_in_config = !is_blank(config->store_url);
  status = read_setting(&isa_setting, config, settings);
  for (size_t i = 0; i < PLAIT_LENGTH(table) && status == PLAIT_OK; i++)
    status = read_setting(&table[i], config, settings);
  if (status == PLAIT_OK) status = check_security(settings);
  if (status != PLAIT_OK) plait_settings_free(settings);
  return status;
}

plait_status plait_settings_copy(const plait_settings *settings, plait_settings *copy) {
  *copy = *settings;
  keep_store(copy, settings->store);
  bool is_whole = true;
  for (size_t i = 0; i < PLAIT_LENGTH(table); i++) {
    char **text = is_string(&table[i]) ? string_field(&table[i], copy) : NULL;
    if (text && *text && !(*text = strdup(*text))) is_whole = false;
  }
  if (is_whole) return PLAIT_OK;
  plait_settings_free(copy);
  return plait_fail_memory("the settings");
}

void plait_settings_free(plait_settings *settings) {
  if (settings->secret) explicit_bzero(settings->secret, strlen(settings->secret));
  for (size_t i = 0; i < PLAIT_LENGTH(table); i++) {
    if (!is_string(&table[i])) continue;
    free(*string_field(&table[i], settings));
    *string_field(&table[i], settings) = NULL;
  }
}

plait_status plait_settings_read_isa(plait_isa *isa) {
  plait_config unset;
  plait_config_init(&unset);
  plait_settings settings = {.isa = PLAIT_ISA_AUTO};
  plait_status status = read_setting(&isa_setting, &unset, &settings);
  *isa = status == PLAIT_OK ? settings.isa : PLAIT_ISA_AUTO;
  plait_settings_free(&settings);
  return status;
}
