/* Sends that are inside the allowance do not wait for their receives, however late credits come. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "support/calls.h"
#include "support/namespaces.h"

/* ---- A link with a delay. Not every kernel has netem, and wirefilter counts milliseconds. ---- */

enum { QUEUE_LENGTH = 4096 };

typedef struct {
  plait_time due;
  int tap; /* by which it leaves */
  ssize_t size;
  char bytes[2048];
} frame;

static int taps[2];
static _Atomic plait_time delay;

static void *relay_frames(void *unused) {
  static frame queue[QUEUE_LENGTH];
  for (size_t first = 0, end = 0;;) {
    frame *oldest = &queue[first % QUEUE_LENGTH];
    plait_time wait = first < end ? oldest->due - plait_now() : PLAIT_SECOND;
    if (wait <= 0) {
      CHECK(write(oldest->tap, oldest->bytes, (size_t)oldest->size) == oldest->size);
      first++;
      continue;
    }
    struct timespec limit = plait_time_to_timespec(wait);
    ppoll((struct pollfd[]){{taps[0], POLLIN, 0}, {taps[1], POLLIN, 0}}, 2, &limit, NULL);
    for (int side = 0; side < 2 && end - first < QUEUE_LENGTH; side++) {
      frame *next = &queue[end % QUEUE_LENGTH];
      next->size = read(taps[side], next->bytes, sizeof next->bytes);
      next->tap = taps[1 - side];
      next->due = plait_now() + delay;
      end += next->size > 0;
    }
  }
  return unused;
}

/* Puts two taps, and a thread that relays between them, between host 1 and the bridge. */
static void delay_host_1(void) {
  for (int side = 0; side < 2; side++) {
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "tap%d", side);
    taps[side] = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (taps[side] < 0) cr_skip_test("delaying packets needs /dev/net/tun");
    cr_assert_eq(ioctl(taps[side], TUNSETIFF, &request), 0);
  }
  network_run(NETWORK_BRIDGE,
              "ip link add far up type bridge && ip link set port1 master far && "
              "ip link set tap1 up master far && ip link set tap0 up master switch");
  pthread_t thread;
  cr_assert_eq(pthread_create(&thread, NULL, relay_frames, NULL), 0);
}

/* ---- The ranks ---- */

static void send_two_and_receive_two(test_rank *self) {
  enum { COUNT = 64 * 1024 / sizeof(int32_t), ROUNDS = 200 };
  static int32_t values[COUNT];
  int other = 1 - self->rank;
  double began = test_seconds();
  for (int round = 0; round < ROUNDS; round++) {
    rank_case("round %d", round);
    for (int i = 0; i < 2; i++) {
      for (int k = 0; k < COUNT; k++) values[k] = k + 4 * round + 2 * i + self->rank;
      CHECK_OK(plait_send(self->comm, VECTOR(values, INT32, COUNT), other, 0, NULL));
    }
    for (int i = 0; i < 2; i++) {
      CHECK_OK(plait_recv(self->comm, VECTOR(values, INT32, COUNT), other, 0, NULL));
      for (int k = 0; k < COUNT; k++) CHECK_EQUAL(values[k], k + 4 * round + 2 * i + other);
    }
  }
  CHECK_THAT(test_seconds() - began > (ROUNDS - 1) * plait_time_to_seconds(delay),
             "the packets were not delayed");
}

Test(latency, two_hosts_that_both_send_before_they_receive_never_stall, .timeout = 120) {
  network_create(2);
  delay_host_1();
  const int microseconds[] = {100, 500, 2000};
  for (int i = 0; i < 3; i++) {
    delay = microseconds[i] * PLAIT_MICROSECOND;
    run_communicator((test_job){.size = 2, .hosts = "ab", .prepare = network_place, .timeout = 20},
                     send_two_and_receive_two);
  }
}
