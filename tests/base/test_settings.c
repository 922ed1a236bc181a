/* How a config and the environment become settings. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "support/ranks.h"

static plait_config config;
static plait_settings settings;

static void start_clean(void) {
  clearenv();
  plait_config_init(&config);
}

static void free_settings(void) { plait_settings_free(&settings); }

TestSuite(settings, .init = start_clean, .fini = free_settings);

Test(settings, nothing_set_gives_the_defaults) {
  CHECK_OK(plait_settings_read(NULL, &settings));
  cr_assert(settings.rank == -1 && settings.size == -1 && settings.master_port == -1);
  cr_assert(settings.timeout == 600 * PLAIT_SECOND && settings.isa == PLAIT_ISA_AUTO);
  cr_assert(settings.keepalive == 20 * PLAIT_SECOND);
  cr_assert(settings.transport == PLAIT_TRANSPORT_AUTO && settings.log == PLAIT_LOG_OFF);
  cr_assert(!settings.tls && !settings.secret && !settings.first_port && !settings.master_addr);
}

Test(settings, case_blanks_and_line_ends_do_not_matter) {
  setenv("PLAIT_TRANSPORT", " TCP\r\n", 1);
  setenv("PLAIT_ISA", "\tAvx2", 1);
  setenv("PLAIT_LOG", "Debug ", 1);
  setenv("PLAIT_TIMEOUT", " 0.25\r", 1);
  setenv("PLAIT_PORTS", "5000 - 5100\n", 1);
  setenv("PLAIT_TLS", "Off", 1);
  setenv("MASTER_PORT", "029500 ", 1);
  setenv("PLAIT_TRACE", " /tmp/My Trace.json\n", 1);
  setenv("PLAIT_SECRET", " \n", 1);
  setenv("PLAIT_HOST", "", 1);
  CHECK_OK(plait_settings_read(NULL, &settings));
  cr_assert(settings.transport == PLAIT_TRANSPORT_TCP && settings.isa == PLAIT_ISA_AVX2);
  cr_assert(settings.log == PLAIT_LOG_DEBUG && settings.timeout == 250 * PLAIT_MILLISECOND);
  cr_assert(settings.first_port == 5000 && settings.last_port == 5100);
  cr_assert(settings.master_port == 29500 && !settings.tls && !settings.secret && !settings.host);
  cr_assert_str_eq(settings.trace, "/tmp/My Trace.json");
}

Test(settings, a_field_wins_over_its_variable) {
  setenv("PLAIT_TRANSPORT", "pigeon", 1);
  setenv("PLAIT_TIMEOUT", "5", 1);
  setenv("PLAIT_TLS", "1", 1);
  setenv("PLAIT_HOST", "a", 1);
  setenv("PLAIT_LOG", "info", 1);
  config.transport = "tcp";
  config.timeout = INFINITY;
  config.tls = 0;
  config.host = "b";
  CHECK_OK(plait_settings_read(&config, &settings));
  cr_assert(settings.transport == PLAIT_TRANSPORT_TCP && settings.timeout == PLAIT_NEVER);
  cr_assert(!settings.tls && settings.log == PLAIT_LOG_INFO);
  cr_assert_str_eq(settings.host, "b");
}

Test(settings, a_program_that_knows_no_keepalive_field_leaves_it_unset) {
  setenv("PLAIT_KEEPALIVE", " 45.5\r\n", 1);
  memset(config.reserved, 0, sizeof config.reserved);
  CHECK_OK(plait_settings_read(&config, &settings));
  cr_assert(settings.keepalive == 45500 * PLAIT_MILLISECOND);
  config.keepalive = 60;
  CHECK_OK(plait_settings_read(&config, &settings));
  cr_assert(settings.keepalive == 60 * PLAIT_SECOND);
}

Test(settings, a_value_that_is_not_understood_is_refused_by_name) {
  static const char *const cases[][2] = {
      {"PLAIT_TRANSPORT", "udp"}, {"PLAIT_ISA", "sse2"},
      {"PLAIT_LOG", "loud"},      {"PLAIT_TLS", "2"},
      {"PLAIT_TIMEOUT", "10s"},   {"PLAIT_TIMEOUT", "0"},
      {"PLAIT_TIMEOUT", "-1"},    {"PLAIT_TIMEOUT", "nan"},
      {"PLAIT_TIMEOUT", "0,5"},   {"MASTER_PORT", "0"},
      {"MASTER_PORT", "65536"},   {"MASTER_PORT", "80 80"},
      {"PLAIT_KEEPALIVE", "0"},   {"PLAIT_KEEPALIVE", "-1"},
      {"PLAIT_KEEPALIVE", "nan"}, {"PLAIT_KEEPALIVE", "inf"},
      {"PLAIT_KEEPALIVE", "901"}, {"PLAIT_KEEPALIVE", "30s"},
      {"PLAIT_PORTS", "6-5"},     {"PLAIT_PORTS", "5000-"},
      {"PLAIT_PORTS", "1-70000"}, {"MASTER_PORT", "99999999999999999999999"}};
  for (size_t i = 0; i < PLAIT_LENGTH(cases); i++) {
    setenv("PLAIT_HOST", "freed on failure", 1);
    setenv(cases[i][0], cases[i][1], 1);
    CHECK_FAILS(plait_settings_read(NULL, &settings), PLAIT_ERR_ARGUMENT, cases[i][0], cases[i][1]);
    cr_assert_null(settings.host);
    clearenv();
  }
}

static void expect_refusal(const char *field) {
  CHECK_FAILS(plait_settings_read(&config, &settings), PLAIT_ERR_ARGUMENT, field);
  plait_config_init(&config);
}

Test(settings, a_bad_field_is_refused_by_name) {
  config = (plait_config){0};
  expect_refusal("plait_config_init");
  config.rank = -2;
  expect_refusal("plait_config.rank");
  config.size = 0;
  expect_refusal("plait_config.size");
  config.master_port = 70000;
  expect_refusal("plait_config.master_port");
  config.timeout = NAN;
  expect_refusal("plait_config.timeout");
  config.keepalive = 0.5;
  expect_refusal("plait_config.keepalive");
  config.store = &(plait_store){0};
  expect_refusal("plait_store.struct_size");
  config.store = &(plait_store){.struct_size = sizeof(plait_store)};
  expect_refusal("set and get");
}

Test(settings, tls_needs_a_secret_and_both_need_openssl) {
  config.tls = 1;
#ifdef PLAIT_HAVE_OPENSSL
  CHECK_FAILS(plait_settings_read(&config, &settings), PLAIT_ERR_ARGUMENT, "PLAIT_SECRET");
  config.secret = "Open Sesame\n";
  CHECK_OK(plait_settings_read(&config, &settings));
  cr_assert_str_eq(settings.secret, "Open Sesame");
#else
  CHECK_FAILS(plait_settings_read(&config, &settings), PLAIT_ERR_UNSUPPORTED, "PLAIT_TLS");
  setenv("PLAIT_SECRET", "sesame", 1);
  CHECK_FAILS(plait_settings_read(NULL, &settings), PLAIT_ERR_UNSUPPORTED, "PLAIT_SECRET");
#endif
}

Test(settings, the_instruction_set_can_be_read_alone) {
  plait_isa isa;
  setenv("PLAIT_TIMEOUT", "never", 1);
  setenv("PLAIT_ISA", "Scalar", 1);
  CHECK_OK(plait_settings_read_isa(&isa));
  cr_assert_str_eq(plait_isa_name(isa), "scalar");
  setenv("PLAIT_ISA", "mmx", 1);
  CHECK_FAILS(plait_settings_read_isa(&isa), PLAIT_ERR_ARGUMENT, "PLAIT_ISA", "avx512");
}
