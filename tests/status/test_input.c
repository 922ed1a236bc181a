/* Other users, odd host names, wrong options, and clients that are not plait-status. */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "comm/survey_protocol.h"
#include "net/listen.h"
#include "net/local_server.h"
#include "status/fixture.h"

TestSuite(input, .timeout = 300);

static void ask(int client, uint32_t version) {
  plait_survey_request request = {version, PLAIT_ASK_FOR_SURVEY, 1};
  send(client, &request, sizeof request, MSG_NOSIGNAL);
}

static void ask_and_get_nothing(test_rank *self) {
  CHECK(seteuid(NOBODY) == 0);
  int client = connect_to_name(self->argument);
  CHECK(seteuid(0) == 0);
  ask(client, PLAIT_WIRE_VERSION);
  ssize_t received = recv(client, &(char){0}, 1, 0);
  CHECK(received == 0 || (received < 0 && errno == ECONNRESET));
}

Test(input, another_user_gets_not_a_byte) {
  need_another_user();
  running_job *job = start_and_await((test_job){.size = 2}, wait_for_rank_1);
  const char *name = socket_name_of(job_pid(job, 0));
  run_ranks((test_job){.size = 1, .argument = name}, ask_and_get_nothing);
  release_and_finish(job);
}

static void idle_as_nobody(test_rank *self) {
  plait_comm *comm;
  replace_communicator(self, NULL);
  CHECK(seteuid(NOBODY) == 0);
  CHECK_OK(plait_comm_create(NULL, &comm));
  idle(self);
  CHECK_OK(plait_comm_destroy(comm));
  CHECK(seteuid(0) == 0);
}

Test(input, the_tool_asks_no_process_of_another_user) {
  need_another_user();
  running_job *job = start_and_await((test_job){.size = 1}, idle_as_nobody);
  int status;
  const char *output = run_status("$PPID", &status);
  cr_expect(matches(output, "^not shown: 1 process that is of another user") && status == 1, "%s",
            output);
  release_and_finish(job);
}

static const char odd_name[] = "a\"b\\c%s\x1b[2J\n\x7f\xc2\x9b\xff.k\xc3\xb6ln";
static const char shown_name[] = "a\"b\\c%s?[2J?????.k\xc3\xb6ln";

Test(input, a_host_name_stays_text) {
  if (unshare(CLONE_NEWUTS) != 0) cr_skip_test("naming a host needs root");
  cr_assert(sethostname(odd_name, strlen(odd_name)) == 0);
  running_job *job = start_and_await((test_job){.size = 2}, wait_for_rank_1);
  const char *output = AWAIT_STATUS("$PPID", "BEHIND");
  cr_expect(strstr(output, text_of("rank 1 (%s, pid", shown_name)), "%s", output);
  kill_rank(job, 0);
  cJSON *root = parse_json(AWAIT_STATUS("--json $PPID", "is lost"));
  const cJSON *comm = json_at(root, "jobs/0/communicators/0");
  cr_expect_str_eq(json_at(comm, "ranks/0/host")->valuestring, shown_name);
  cr_expect(strstr(json_at(comm, "error")->valuestring, shown_name));
  cJSON_Delete(root);
  kill_rank(job, 1);
  finish_ranks(job);
}

Test(input, a_wrong_option_is_named) {
  static const char *const cases[][2] = {{"--timeout soon $PPID", "not \"soon\""},
                                         {"--timeout 0 $PPID", "above 0"},
                                         {"--timeout nan $PPID", "not \"nan\""},
                                         {"train.py", "\"train.py\" is no process id"},
                                         {"--verbose $PPID", "^usage: "}};
  int status;
  for (size_t i = 0; i < PLAIT_LENGTH(cases); i++)
    cr_expect(matches(run_status(cases[i][0], &status), cases[i][1]) && status == 2, "%zu", i);
  cr_expect(matches(run_status("\" $PPID \"", &status), "no job answers at or below") &&
            status == 1);
  cJSON_Delete(parse_json(run_status("--json $PPID 2>/dev/null", &status)));
}

Test(input, idle_clients_and_other_versions_keep_nobody_out) {
  running_job *job = start_and_await((test_job){.size = 2}, wait_for_rank_1);
  const char *name = socket_name_of(job_pid(job, 0));
  int clients[3 * PLAIT_MOST_LOCAL_CLIENTS];
  for (size_t i = 0; i < PLAIT_LENGTH(clients); i++) clients[i] = connect_to_name(name);
  for (int i = 0; i < 2 * PLAIT_MOST_LOCAL_CLIENTS; i++)
    cr_expect_eq(recv(clients[i], &(char){0}, 1, 0), 0);
  int last = clients[PLAIT_LENGTH(clients) - 1];
  plait_record_header header;
  ask(last, PLAIT_WIRE_VERSION + 1);
  cr_assert_eq(recv(last, &header, sizeof header, MSG_WAITALL), sizeof header);
  cr_expect_eq(header.kind, PLAIT_RECORD_OTHER_VERSION);
  /* It goes away without reading its answer. */
  ask(last, PLAIT_WIRE_VERSION);
  close(last);
  AWAIT_STATUS(text_of("%d", job_pid(job, 0)), "^  rank 1 .*: BEHIND");
  release_and_finish(job);
}

static void write_record(FILE *client, uint32_t kind, const void *payload, uint32_t size) {
  fwrite(&(plait_record_header){kind, size, 1}, sizeof(plait_record_header), 1, client);
  fwrite(payload, size, 1, client);
}

/* Stands in for a process that an overloaded host runs only now and then. */
static void answer_slowly(test_rank *self) {
  enum { RANKS = 8 };
  char name[64];
  snprintf(name, sizeof name, PLAIT_SURVEY_SOCKET_PREFIX "%d-0", getpid());
  int listener = plait_listen_on_name(name);
  *(atomic_int *)self->shared = 1;
  CHECK(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1) == 1);
  FILE *client = fdopen(accept(listener, NULL, NULL), "w");
  CHECK(client && setvbuf(client, NULL, _IONBF, 0) == 0);
  write_record(client, PLAIT_RECORD_COMM, &(plait_comm_record){.size = RANKS},
               sizeof(plait_comm_record));
  write_record(client, PLAIT_RECORD_END_OF_LIST, "", 0);
  for (int32_t rank = 0; rank < RANKS; rank++) {
    test_sleep(0.3);
    plait_member_record member = {.rank = rank, .pid = getpid()};
    plait_survey_answer answer = {.rank = rank};
    write_record(client, PLAIT_RECORD_MEMBER, &member, sizeof member);
    write_record(client, PLAIT_RECORD_ANSWER, &answer, sizeof answer);
  }
  fclose(client);
}

Test(input, answers_that_keep_coming_outlast_the_timeout) {
  running_job *job = start_ranks((test_job){.size = 1}, answer_slowly);
  cr_assert(await_count(job_shared(job), 1, 60));
  int status;
  cr_expect(matches(run_status("--timeout 2 $PPID", &status), "^  ranks 0-7 .*: outside plait"));
  finish_ranks(job);
}

static void hold_every_descriptor(test_rank *self) {
  struct rlimit usual;
  CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}) == 0);
  idle(self);
  CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
  CHECK_OK(add_up(self->comm));
}

Test(input, asking_a_rank_that_has_no_descriptor_left_fails_nothing) {
  running_job *job = start_and_await((test_job){.size = 1}, hold_every_descriptor);
  int status;
  cr_expect(matches(run_status("--timeout 0.6 $PPID", &status), "1 process that is silent"));
  release_and_finish(job);
}
