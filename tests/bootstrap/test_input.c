/* Settings and launchers' variables, as people really write them. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/fixture.h"
#include "bootstrap/rendezvous.h"
#include "support/namespaces.h"

/* Makes the NAME=value words, parted by semicolons, the whole environment. */
static void use_environment(const char *words) {
  clearenv();
  char *copy = strdup(words);
  for (char *rest = copy, *word; (word = strsep(&rest, ";"));) {
    const char *name = strsep(&word, "=");
    if (word) setenv(name, word, 1);
  }
  free(copy);
}

#define PAIR "RANK=1;WORLD_SIZE=2;"
#define STEP "SLURM_PROCID=2;SLURM_STEP_NUM_TASKS=5;"

Test(input, a_bad_setting_is_refused_at_once_by_name, .timeout = 20) {
  static const char *const cases[][3] = {
      {"RANK=2;WORLD_SIZE=2", "RANK is 2", "WORLD_SIZE"},
      {"RANK=-1;WORLD_SIZE=2", "RANK", "-1"},
      {"RANK=0;WORLD_SIZE=0", "WORLD_SIZE", "\"0\""},
      {"RANK=0;WORLD_SIZE=65537", "WORLD_SIZE", "65536"},
      {"RANK=one;WORLD_SIZE=2", "RANK", "\"one\""},
      {"RANK=0", "WORLD_SIZE is not set"},
      {"WORLD_SIZE=2;RANK= ", "RANK is not set"},
      {PAIR, "MASTER_ADDR is not set"},
      {PAIR "MASTER_ADDR=127.0.0.1", "MASTER_PORT is not set"},
      {PAIR "MASTER_ADDR=127.0.0.1;MASTER_PORT=http", "MASTER_PORT", "http"},
      {PAIR "MASTER_ADDR=node:80;MASTER_PORT=80", "MASTER_ADDR", "no port"},
      {PAIR "PLAIT_STORE=etcd://node", "PLAIT_STORE", "redis://"},
      {PAIR "PLAIT_STORE=tcp://node", "PLAIT_STORE", "HOST:PORT"},
      {PAIR "PLAIT_STORE=file:///no/such/folder", "PLAIT_STORE", "/no/such/folder"},
      {"PLAIT_STORE=/tmp", "PLAIT_STORE", "file://"},
      {"PLAIT_INTERFACE=nothing0", "PLAIT_INTERFACE", "nothing0"},
      {"PLAIT_INTERFACE=10.0.0.0/33", "PLAIT_INTERFACE", "33"},
      {"PLAIT_INTERFACE=10.0.0/8", "PLAIT_INTERFACE", "10.0.0"},
      {"SLURM_PROCID=1;SLURM_STEP_NUM_TASKS=2;SLURM_STEP_NODELIST=n[1-", "SLURM_STEP_NODELIST"},
      {"PADDLE_TRAINER_ID=1;PADDLE_TRAINERS_NUM=2;PADDLE_TRAINER_ENDPOINTS=a:1,b:x",
       "PADDLE_TRAINER_ENDPOINTS"},
      {"PMI_RANK=1;PMI_SIZE=2;PMI_FD=five", "PMI_FD"},
  };
  for (size_t i = 0; i < PLAIT_LENGTH(cases); i++) {
    use_environment(cases[i][0]);
    plait_peer_table peers;
    cr_assert_eq(gather(&peers), PLAIT_ERR_ARGUMENT, "%s: %s", cases[i][0], plait_last_error());
    CHECK_CONTAINS(plait_last_error(), cases[i][1], cases[i][2]);
  }
}

/* In a namespace, so that no name server is asked. */
Test(input, a_host_that_never_resolves_is_the_cause_of_the_timeout, .timeout = 20) {
  network_create(0);
  static const char *const cases[][3] = {
      {PAIR "MASTER_ADDR=nowhere.invalid;MASTER_PORT=80", "MASTER_ADDR", "nowhere.invalid"},
      {PAIR "PLAIT_STORE=tcp://nowhere.invalid:80", "PLAIT_STORE", "nowhere.invalid"},
      {"SLURM_PROCID=0;SLURM_STEP_NUM_TASKS=2;SLURM_STEP_NODELIST=n[07-09].invalid",
       "SLURM_STEP_NODELIST", "n07.invalid"},
  };
  for (size_t i = 0; i < PLAIT_LENGTH(cases); i++) {
    use_environment(cases[i][0]);
    setenv("PLAIT_TIMEOUT", "0.2", 1);
    plait_peer_table peers;
    CHECK_FAILS(gather(&peers), PLAIT_ERR_TIMEOUT, "does not resolve", cases[i][1], cases[i][2]);
  }
}

Test(input, each_launcher_is_known_by_its_variables) {
  static const struct {
    const char *environment, *name;
    int32_t rank, size;
  } cases[] = {
      {"RANK= 3\r\n;WORLD_SIZE=\t04 ", "environment", 3, 4},
      {"RANK=;WORLD_SIZE=", "none", 0, 1},
      {PAIR "TORCHELASTIC_RUN_ID=none;SLURM_PROCID=0;SLURM_STEP_NUM_TASKS=1", "torchrun", 1, 2},
      {"OMPI_COMM_WORLD_RANK=2;OMPI_COMM_WORLD_SIZE=5", "mpirun", 2, 5},
      {"PMI_RANK=2;PMI_SIZE=5", "mpiexec", 2, 5},
      {"SLURM_PROCID=2;SLURM_STEP_NUM_TASKS=5;WORLD_SIZE=5", "srun", 2, 5},
      {"SLURM_PROCID=0;SLURM_NTASKS=5", "none", 0, 1},
      {"PADDLE_TRAINER_ID=2;PADDLE_TRAINERS_NUM=5", "paddle", 2, 5},
      {"JSM_NAMESPACE_RANK=2;JSM_NAMESPACE_SIZE=5;PMIX_RANK=2", "jsrun", 2, 5},
      {"PALS_RANKID=2;PMI_RANK=2;PMI_SIZE=5", "mpiexec", 2, 5},
      {PAIR "PALS_RANKID=1;PMIX_RANK=1;PMI_PORT=localhost:1;PMI_ID=1", "environment", 1, 2},
      {"RANK=0;WORLD_SIZE=1;" STEP, "environment", 0, 1},
      /* What srun's own plugins set. */
      {STEP "PMI_RANK=2;PMI_SIZE=5;PALS_RANKID=2", "srun", 2, 5},
      {STEP "PMIX_RANK=2;PMIX_NAMESPACE=slurm.pmix.7.0", "srun", 2, 5},
      /* No ancestor has any of these variables, as in a PID namespace. */
      {"SLURM_PROCID=0;SLURM_STEP_NUM_TASKS=1;PMI_RANK=1;PMI_SIZE=2", "mpiexec", 1, 2},
      {STEP "PMI_RANK=7;PMI_SIZE=10", "mpiexec", 7, 10},
      {STEP "OMPI_COMM_WORLD_RANK=0;OMPI_COMM_WORLD_SIZE=1", "srun", 2, 5},
  };
  for (size_t i = 0; i < PLAIT_LENGTH(cases); i++) {
    use_environment(cases[i].environment);
    plait_launcher found;
    CHECK_OK(plait_launcher_find(&(plait_settings){.rank = -1, .size = -1}, &found));
    cr_assert_str_eq(found.name, cases[i].name, "%s", cases[i].environment);
    cr_assert(found.rank == cases[i].rank && found.size == cases[i].size);
  }
}

Test(input, a_rank_that_cannot_reach_its_peers_is_no_job_of_one, .timeout = 20) {
  static const char *const cases[][2] = {
      {"PMIX_RANK=0", "PMIX_RANK"},
      {"PALS_RANKID=0;PALS_LOCAL_SIZE=1", "PALS_RANKID"},
      {"JSM_NAMESPACE_RANK=0;JSM_NAMESPACE_SIZE=2", "JSM_NAMESPACE_RANK"},
      {"JSM_NAMESPACE_RANK=0", "JSM_NAMESPACE_SIZE"},
      {"PMI_PORT=localhost:1", "PMI_PORT"},
      {"PMI_PORT=5;PMI_ID=0", "PMI_PORT"},
      {"PMI_RANK=0;PMI_SIZE=2", "PMI_RANK"},
      {"PMI_SIZE=2", "PMI_SIZE"},
      {"OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_SIZE"},
      {"SLURM_PROCID=1;SLURM_NTASKS=2", "SLURM_PROCID"},
  };
  for (size_t i = 0; i < PLAIT_LENGTH(cases); i++) {
    use_environment(cases[i][0]);
    plait_peer_table peers;
    cr_assert_neq(gather(&peers), PLAIT_OK, "%s", cases[i][0]);
    CHECK_CONTAINS(plait_last_error(), cases[i][1]);

    plait_config config;
    plait_config_init(&config);
    config.rank = 0;
    config.size = 1;
    CHECK_OK(gather_with(&config, &peers));
    plait_peer_table_free(&peers);
  }
}

Test(input, a_pmi_port_on_which_nobody_listens_is_refused_at_once, .timeout = 20) {
  use_environment("PMI_ID=0");
  set_variable("PMI_PORT", "127.0.0.1:%d", free_port());
  plait_peer_table peers;
  CHECK_FAILS(gather(&peers), PLAIT_ERR_UNSUPPORTED, "PMI_PORT", "refused", "WORLD_SIZE");
}

Test(input, the_first_host_of_a_slurm_list_is_found) {
  static const char *const cases[][2] = {
      {"n1", "n1"},
      {"a,b", "a"},
      {"n[01-04,07]", "n01"},
      {"n[7,9-12],gpu[1-2]", "n7"},
      {"r[2-3]n[08-10].site", "r2n08.site"},
      {"", NULL},
      {",a", NULL},
      {"n[", NULL},
      {"n[]", NULL},
      {"n[1-]", NULL},
      {"n[1-2-3]", NULL},
      {"n]", NULL},
      {"a,n[x]", NULL},
  };
  for (size_t i = 0; i < PLAIT_LENGTH(cases); i++) {
    char host[PLAIT_HOST_CAPACITY];
    cr_assert_eq(plait_first_of_host_list(cases[i][0], host), !!cases[i][1], "%s", cases[i][0]);
    if (cases[i][1]) cr_assert_str_eq(host, cases[i][1]);
  }
}

Test(input, urls_are_taken_apart) {
  plait_url url;
  CHECK_OK(plait_url_parse("tcp://[fd00::1]:29500", &url));
  cr_assert(url.scheme == PLAIT_URL_TCP && url.endpoint.port == 29500);
  cr_assert_str_eq(url.endpoint.host, "fd00::1");
  CHECK_OK(plait_url_parse("FILE:///Shared/a%20b/100%", &url));
  cr_assert_str_eq(url.path, "/Shared/a b/100%");
  CHECK_OK(plait_url_parse("redis://cache", &url));
  cr_assert(url.scheme == PLAIT_URL_REDIS && url.endpoint.port == 6379 && !*url.password);
  CHECK_OK(plait_url_parse("redis://me:a@b/c:d@cache:7000/2?job=Run%2F1", &url));
  cr_assert_str_eq(url.user, "me");
  cr_assert_str_eq(url.password, "a@b/c:d");
  cr_assert_str_eq(url.endpoint.host, "cache");
  cr_assert_str_eq(url.database, "2");
  cr_assert_str_eq(url.job, "Run/1");
}

Test(input, a_malformed_url_is_refused_and_not_quoted) {
  static const char *const cases[] = {
      "tcp://:80",          "tcp://a:0",           "tcp://a:65536",         "tcp://a:80/b",
      "tcp://::1:80",       "tcp://[::1:80",       "file://folder",         "file:///a%00b",
      "redis://:hunter2@",  "redis://:hunter2@a:", "redis://:hunter2@a/db", "redis://a?job=",
      "rediss://:hunter2@a"};
  for (size_t i = 0; i < PLAIT_LENGTH(cases); i++) {
    plait_url url;
    cr_assert_eq(plait_url_parse(cases[i], &url), PLAIT_ERR_ARGUMENT, "%s", cases[i]);
    cr_assert(strstr(plait_last_error(), "PLAIT_STORE") && !strstr(plait_last_error(), "hunter2"));
  }
}
