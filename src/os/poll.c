/* ppoll, eventfd and epoll. */
#include "os/poll.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

int plait_os_poll(struct pollfd *descriptors, size_t count, struct timespec timeout) {
  return ppoll(descriptors, count, &timeout, NULL);
}

int plait_os_wakeup_create(void) { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }

void plait_os_wakeup_signal(int descriptor) { (void)eventfd_write(descriptor, 1); }

void plait_os_wakeup_reset(int descriptor) {
  eventfd_t signals = 0;
  (void)eventfd_read(descriptor, &signals);
}

int plait_os_poll_set_create(void) { return epoll_create1(EPOLL_CLOEXEC); }

bool plait_os_poll_set_change(int set, int member, short old_events, short events) {
  struct epoll_event wanted = {.events = (events & POLLIN ? EPOLLIN : 0) |
                                         (events & POLLOUT ? EPOLLOUT : 0)};
  int change = !old_events ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
  return events == old_events || epoll_ctl(set, change, member, &wanted) == 0;
}
