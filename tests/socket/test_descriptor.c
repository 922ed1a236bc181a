/* A forked child holds none of the library's descriptors, and addresses survive conversion. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#include "base/descriptor.h"
#include "os/socket.h"
#include "socket/address.h"
#include "support/ranks.h"

TestSuite(descriptor, .timeout = 60);

static bool is_open(int descriptor) { return fcntl(descriptor, F_GETFD) >= 0; }

static bool holds_in_child(bool (*condition)(const int *descriptors), const int *descriptors) {
  pid_t child = fork();
  if (child == 0) _exit(!condition(descriptors));
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

static bool only_last_is_open(const int *descriptors) {
  return !is_open(descriptors[0]) && !is_open(descriptors[1]) && is_open(descriptors[2]);
}

Test(descriptor, a_child_loses_made_and_received_descriptors_but_not_a_reused_number) {
  int pair[2], descriptors[3] = {plait_socket(AF_INET)};
  cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
  cr_assert_eq(plait_send_descriptor(pair[0], "x", 1, STDERR_FILENO), 1);
  cr_assert_eq(plait_receive_descriptor(pair[1], &(char){0}, 1, &descriptors[1]), 1);
  int closed = plait_socket(AF_UNIX);
  plait_close(closed);
  descriptors[2] = dup2(pair[0], closed);
  cr_assert(holds_in_child(only_last_is_open, descriptors));
  cr_assert(is_open(descriptors[0]) && is_open(descriptors[1]));
}

static bool has_generation(const int *expected) {
  return plait_fork_generation() == (uint32_t)*expected;
}

static bool starts_afresh(const int *generation) {
  int descriptors[] = {plait_socket(AF_INET), plait_socket(AF_UNIX), STDERR_FILENO};
  return has_generation(generation) && is_open(descriptors[0]) && is_open(descriptors[1]) &&
         holds_in_child(only_last_is_open, descriptors) &&
         holds_in_child(has_generation, &(int){*generation + 1});
}

Test(descriptor, a_child_is_a_new_generation_with_sockets_of_its_own) {
  cr_assert_geq(plait_socket(AF_INET), 0);
  int generation = (int)plait_fork_generation();
  cr_assert(holds_in_child(starts_afresh, &(int){generation + 1}));
  cr_assert(has_generation(&generation));
}

static void *churn(void *stop) {
  while (!atomic_load((atomic_int *)stop)) plait_close(plait_socket(AF_UNIX));
  return NULL;
}

static bool is_closed(const int *descriptor) { return !is_open(*descriptor); }

Test(descriptor, no_fork_catches_a_socket_that_another_thread_is_making) {
  int next = plait_socket(AF_UNIX), caught = 0;
  plait_close(next);
  atomic_int stop = 0;
  pthread_t thread;
  cr_assert_eq(pthread_create(&thread, NULL, churn, &stop), 0);
  for (int i = 0; i < 100; i++) caught += !holds_in_child(is_closed, &next);
  atomic_store(&stop, 1);
  pthread_join(thread, NULL);
  cr_assert_eq(caught, 0);
}

Test(descriptor, addresses_keep_their_family_and_read_as_people_write_them) {
  struct sockaddr_in four;
  struct sockaddr_in6 six;
  cr_assert(uv_ip4_addr("10.0.0.1", 80, &four) == 0 && uv_ip6_addr("fd00::1", 65535, &six) == 0);
  const struct {
    const void *socket;
    size_t size;
    const char *text;
  } cases[] = {{&four, sizeof four, "10.0.0.1:80"}, {&six, sizeof six, "[fd00::1]:65535"}};
  plait_address address;
  struct sockaddr_storage back;
  for (size_t i = 0; i < PLAIT_LENGTH(cases); i++) {
    cr_assert(plait_address_from_socket(cases[i].socket, &address));
    plait_address_text text = plait_address_describe(&address);
    cr_assert_str_eq(text.text, cases[i].text);
    cr_assert_eq(plait_address_to_socket(&address, &back), cases[i].size);
    cr_assert_arr_eq(&back, cases[i].socket, cases[i].size);
  }
  plait_os_abstract_socket_address("name", &back);
  cr_assert_not(plait_address_from_socket((struct sockaddr *)&back, &address));
}
