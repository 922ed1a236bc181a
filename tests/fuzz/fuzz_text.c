/* Text that users and launchers write: settings, URLs, endpoints and host lists. The first byte
 * picks the variable that gets the rest, and the pure parsers get it in any case. */
#include <unistd.h>

#include "bootstrap/rendezvous.h"
#include "fuzz/fuzz.h"

static const char *const variables[] = {
    "PLAIT_STORE",          "RANK",          "WORLD_SIZE",   "MASTER_ADDR",       "MASTER_PORT",
    "PLAIT_TRANSPORT",      "PLAIT_TIMEOUT", "PLAIT_ISA",    "PLAIT_INTERFACE",   "PLAIT_PORTS",
    "PLAIT_HOST",           "PLAIT_SECRET",  "PLAIT_TLS",    "PLAIT_LOG",         "PLAIT_TRACE",
    "OMPI_COMM_WORLD_RANK", "PMI_RANK",      "SLURM_PROCID", "PADDLE_TRAINER_ID", "PADDLE_MASTER"};

#define ENDS(text) (memchr(text, 0, sizeof(text)) != NULL)

static void read_variable(const char *name, const char *text) {
  /* setenv keeps every value that it was ever given. */
  char *entry, *environment[] = {NULL, "WORLD_SIZE=4", "RANK=0", NULL}, **saved = environ;
  REQUIRE(asprintf(&entry, "%s=%s", name, text) >= 0);
  environment[0] = entry;
  environ = environment;
  plait_settings settings;
  if (plait_settings_read(NULL, &settings) == PLAIT_OK) {
    REQUIRE(settings.timeout > 0 && settings.first_port <= settings.last_port);
    plait_launcher launcher;
    if (plait_launcher_find(&settings, &launcher) == PLAIT_OK)
      REQUIRE(launcher.rank >= 0 && launcher.rank < launcher.size);
    plait_settings_free(&settings);
  }
  environ = saved;
  free(entry);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  const char *name = variables[take_byte(&input) % PLAIT_LENGTH(variables)];
  char *text = take_text(&input);
  read_variable(name, text);

  plait_url url;
  if (plait_url_parse(text, &url) == PLAIT_OK)
    REQUIRE(ENDS(url.endpoint.host) && ENDS(url.path) && ENDS(url.user) && ENDS(url.password) &&
            ENDS(url.database) && ENDS(url.job));
  plait_endpoint endpoint = {0};
  if (plait_endpoint_parse(&endpoint, text, strlen(text))) REQUIRE(ENDS(endpoint.host));
  char host[PLAIT_HOST_CAPACITY];
  if (plait_first_of_host_list(text, host)) REQUIRE(ENDS(host) && *host && !strpbrk(host, "[],"));
  free(text);
  return 0;
}
