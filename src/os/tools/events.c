/* epoll and signalfd. */
#include "os/tools/events.h"

#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

int plait_os_event_queue_create(void) { return epoll_create1(EPOLL_CLOEXEC); }

static int watch(int queue, int descriptor, uint32_t events, uint32_t id) {
  struct epoll_event event = {.events = events, .data.u32 = id};
  return epoll_ctl(queue, EPOLL_CTL_ADD, descriptor, &event);
}

int plait_os_event_queue_watch_input(int queue, int descriptor, uint32_t id) {
  return watch(queue, descriptor, EPOLLIN, id);
}

/* epoll always reports errors and hang-ups, so no event needs to be asked for. */
int plait_os_event_queue_watch_close(int queue, int descriptor, uint32_t id) {
  return watch(queue, descriptor, EPOLLONESHOT, id);
}

int plait_os_event_queue_wait(int queue, uint32_t ids[PLAIT_OS_MOST_EVENTS], int milliseconds) {
  struct epoll_event events[PLAIT_OS_MOST_EVENTS];
  int count = epoll_wait(queue, events, PLAIT_OS_MOST_EVENTS, milliseconds);
  for (int i = 0; i < count; i++) ids[i] = events[i].data.u32;
  return count;
}

int plait_os_signal_descriptor_create(const sigset_t *signals) {
  return signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

int plait_os_signal_descriptor_read(int descriptor) {
  struct signalfd_siginfo info;
  return read(descriptor, &info, sizeof info) > 0 ? (int)info.ssi_signo : -1;
}
