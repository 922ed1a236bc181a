/* Chooses the rendezvous: the program's, PLAIT_STORE, the launcher's own, or MASTER_ADDR. */
#include "bootstrap/rendezvous.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "bootstrap/launcher/pmi.h"

/* Where a port is made up, it lies below those that the kernel hands out. */
enum { FIRST_DERIVED_PORT = 20000, LAST_DERIVED_PORT = 29999 };

/* Moves past [01-04,07], or gives NULL. */
static const char *skip_ranges(const char *text) {
  do {
    for (int bound = 0; bound == 0 || (bound == 1 && *text == '-'); bound++) {
      size_t digits = strspn(++text, "0123456789");
      if (!digits) return NULL;
      text += digits;
    }
  } while (*text == ',');
  return *text == ']' ? text + 1 : NULL;
}

bool plait_first_of_host_list(const char *list, char host[PLAIT_HOST_CAPACITY]) {
  size_t length = 0;
  bool first = true;
  for (const char *next; *list; list = next) {
    const char *piece = list;
    size_t piece_length = 1;
    next = list + 1;
    if (*list == ',') {
      first = false;
    } else if (*list == '[') {
      next = skip_ranges(list);
      if (!next) return false;
      piece_length = strspn(++piece, "0123456789");
    } else if (!isalnum((uint8_t)*list) && !strchr("-._", *list)) {
      return false;
    }
    if (!first) continue;
    if (length + piece_length >= PLAIT_HOST_CAPACITY) return false;
    memcpy(host + length, piece, piece_length);
    length += piece_length;
  }
  host[length] = '\0';
  return length > 0;
}

static plait_status find_slurm_host(const char *list, plait_endpoint *endpoint) {
  if (!plait_first_of_host_list(list, endpoint->host))
    return plait_fail(
        PLAIT_ERR_ARGUMENT,
        "SLURM_STEP_NODELIST is \"%.64s\", but must be a list of hosts, as n[01-04,07]", list);
  if (!strpbrk(list, "[,")) plait_endpoint_set_host(endpoint, "127.0.0.1", strlen("127.0.0.1"));
  return PLAIT_OK;
}

static plait_status find_paddle_host(const char *list, plait_endpoint *endpoint) {
  bool one_host = true;
  for (const char *item = list; item;) {
    const char *comma = strchr(item, ',');
    plait_endpoint other;
    if (!plait_endpoint_parse(item == list ? endpoint : &other, item, strcspn(item, ",")))
      return plait_fail(PLAIT_ERR_ARGUMENT,
                        "PADDLE_TRAINER_ENDPOINTS is \"%.64s\", but must be a list of HOST:PORT",
                        list);
    one_host &= item == list || strcasecmp(other.host, endpoint->host) == 0;
    item = comma ? comma + 1 : NULL;
  }
  if (one_host) plait_endpoint_set_host(endpoint, "127.0.0.1", strlen("127.0.0.1"));
  return PLAIT_OK;
}

/* Launchers that name the job's hosts but no free port. The port is made from what tells this job
 * from others on those hosts. */
static const struct {
  const char *hosts;
  plait_status (*find_first)(const char *list, plait_endpoint *endpoint);
  const char *identity[2];
} host_lists[PLAIT_LAUNCHER_NONE + 1] = {
    [PLAIT_LAUNCHER_SLURM] = {"SLURM_STEP_NODELIST",
                              find_slurm_host,
                              {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
    [PLAIT_LAUNCHER_PADDLE] = {"PADDLE_TRAINER_ENDPOINTS",
                               find_paddle_host,
                               {"PADDLE_TRAINER_ENDPOINTS"}},
};

static uint16_t derive_port(const plait_settings *settings, const char *const identity[2]) {
  uint64_t hash = 0;
  for (int i = 0; i < 2 && identity[i]; i++) {
    const char *text = plait_variable(identity[i]);
    if (text) hash = plait_hash_bytes(hash, text, strlen(text) + 1);
  }
  int first = settings->first_port ? settings->first_port : FIRST_DERIVED_PORT;
  int last = settings->first_port ? settings->last_port : LAST_DERIVED_PORT;
  return (uint16_t)(first + hash % (uint64_t)(last - first + 1));
}

static plait_status find_master(const plait_settings *settings, const plait_launcher *launcher,
                                plait_endpoint *endpoint) {
  *endpoint = (plait_endpoint){.host_setting = "MASTER_ADDR", .port_setting = "MASTER_PORT"};
  const char *host = settings->master_addr;
  const char *list_name = host_lists[launcher->kind].hosts;
  char *list = NULL;
  plait_status status = !host && list_name ? plait_variable_copy(list_name, &list) : PLAIT_OK;
  if (list) {
    endpoint->host_setting = list_name;
    status = host_lists[launcher->kind].find_first(list, endpoint);
    free(list);
  }
  if (status != PLAIT_OK) return status;
  if (host && !plait_endpoint_set_host(endpoint, host, strlen(host)))
    return plait_fail(
        PLAIT_ERR_ARGUMENT,
        "MASTER_ADDR is \"%.64s\", but must be a host's name or address, with no port", host);
  endpoint->port = 0;
  if (list_name) endpoint->port = derive_port(settings, host_lists[launcher->kind].identity);
  if (settings->master_port > 0) endpoint->port = (uint16_t)settings->master_port;
  if (*endpoint->host && endpoint->port) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT,
                    "%s is not set: %d ranks need MASTER_ADDR and MASTER_PORT, where rank 0 will "
                    "listen, or PLAIT_STORE",
                    *endpoint->host ? "MASTER_PORT" : "MASTER_ADDR", launcher->size);
}

/* Slurm sorts a step's hosts, and says nowhere which of them has task 0. So if the ranks meet on
 * the first host, whichever task is first there serves them. */
static void choose_slurm_server(plait_tcp_rendezvous *rendezvous) {
  const char *list = plait_variable("SLURM_STEP_NODELIST"),
             *node = plait_variable("SLURMD_NODENAME");
  const char *task = plait_variable("SLURM_LOCALID");
  char first[PLAIT_HOST_CAPACITY];
  if (!list || !node || !task || !plait_first_of_host_list(list, first) ||
      strcmp(first, rendezvous->endpoint->host) != 0)
    return;
  rendezvous->served_by_first_task = true;
  rendezvous->is_server = strcmp(node, first) == 0 && strtol(task, NULL, 10) == 0;
}

static plait_status open_tcp(const plait_settings *settings, const plait_launcher *launcher,
                             plait_endpoint *endpoint, plait_exchange **exchange) {
  plait_tcp_rendezvous rendezvous = {.endpoint = endpoint, .is_server = launcher->rank == 0};
  if (launcher->kind == PLAIT_LAUNCHER_SLURM) choose_slurm_server(&rendezvous);
  return rendezvous.is_server ? plait_tcp_server_open(settings, rendezvous, exchange)
                              : plait_tcp_client_open(settings, rendezvous, exchange);
}

static bool uses_url(const plait_settings *settings) {
  return settings->store_url && (settings->store_url_in_config || !settings->master_in_config);
}

static plait_status open_store(const plait_settings *settings, plait_url *url,
                               plait_store_client *store) {
  return url->scheme == PLAIT_URL_FILE ? plait_directory_store_open(url->path, store)
                                       : plait_redis_store_open(settings, url, store);
}

static plait_status open_url(const plait_settings *settings, const plait_launcher *launcher,
                             plait_url *url, plait_exchange **exchange) {
  if (url->scheme == PLAIT_URL_TCP) return open_tcp(settings, launcher, &url->endpoint, exchange);
  plait_store_client store;
  plait_status status = open_store(settings, url, &store);
  return status == PLAIT_OK ? plait_store_exchange_open(settings, store, exchange) : status;
}

/* PLAIT_ERR_UNSUPPORTED if this process cannot use what the launcher offers. */
static plait_status open_launcher(const plait_settings *settings, const plait_launcher *launcher,
                                  plait_exchange **exchange) {
  return launcher->offer == PLAIT_OFFERS_PMIX
             ? plait_pmix_exchange_open(settings, launcher->rank, launcher->size, exchange)
             : plait_pmi_exchange_open(settings, launcher->offer == PLAIT_OFFERS_PMI_PORT,
                                       exchange);
}

static bool agent_owns_port(const plait_settings *settings, const plait_launcher *launcher) {
  const char *setting = plait_variable("TORCHELASTIC_USE_AGENT_STORE");
  if (launcher->kind != PLAIT_LAUNCHER_TORCHRUN || !setting || !strcasestr(setting, "true"))
    return false;
  const char *port = plait_variable("MASTER_PORT");
  return port && strtol(port, NULL, 10) == settings->master_port;
}

plait_status plait_rendezvous_open(const plait_settings *settings, const plait_launcher *launcher,
                                   plait_url *url, plait_exchange **exchange) {
  if (settings->allgather) return plait_allgather_exchange_open(settings, exchange);
  if (settings->store)
    return plait_store_exchange_open(settings, plait_framework_store(settings), exchange);
  if (uses_url(settings)) return open_url(settings, launcher, url, exchange);

  plait_status status = PLAIT_ERR_UNSUPPORTED;
  if (!settings->master_in_config && launcher->offer != PLAIT_OFFERS_NOTHING) {
    status = open_launcher(settings, launcher, exchange);
    if (status != PLAIT_ERR_UNSUPPORTED) return status;
    if (!settings->master_addr && !host_lists[launcher->kind].hosts)
      return plait_fail(
          status,
          "%s says that this process is rank %d of %d, but it cannot reach the others: "
          "%s; without that, set MASTER_ADDR and MASTER_PORT, or PLAIT_STORE",
          launcher->variable, launcher->rank, launcher->size, plait_last_error());
    plait_log(settings->log, PLAIT_LOG_INFO, "the ranks meet on a port: %s", plait_last_error());
  }
  status = find_master(settings, launcher, &url->endpoint);
  if (status != PLAIT_OK) return status;
  if (!agent_owns_port(settings, launcher))
    return open_tcp(settings, launcher, &url->endpoint, exchange);
  plait_store_client store;
  status = plait_torch_store_open(settings, &url->endpoint, &store);
  return status == PLAIT_OK ? plait_store_exchange_open(settings, store, exchange) : status;
}

plait_status plait_rendezvous_find_lasting(const plait_settings *settings, plait_url *url,
                                           plait_store_client *store) {
  if (settings->store) {
    *store = plait_framework_store(settings);
    return PLAIT_OK;
  }
  if (uses_url(settings)) {
    plait_status status = plait_url_parse(settings->store_url, url);
    if (status != PLAIT_OK || url->scheme == PLAIT_URL_TCP) return status;
    return open_store(settings, url, store);
  }
  if (!settings->master_addr || settings->master_port < 0)
    return plait_fail(PLAIT_ERR_UNSUPPORTED,
                      "a job and its newcomers need PLAIT_STORE, or MASTER_ADDR and MASTER_PORT, "
                      "to find each other");
  plait_launcher launcher = {.kind = plait_variable("TORCHELASTIC_RUN_ID") ? PLAIT_LAUNCHER_TORCHRUN
                                                                           : PLAIT_LAUNCHER_NONE};
  plait_status status = find_master(settings, &launcher, &url->endpoint);
  if (status != PLAIT_OK || !agent_owns_port(settings, &launcher)) return status;
  return plait_torch_store_open(settings, &url->endpoint, store);
}
