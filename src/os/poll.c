/* ppoll and eventfd. */
#include "os/poll.h"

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
