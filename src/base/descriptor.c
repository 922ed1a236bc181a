/* The set of descriptors that a forked child closes. A fork takes the set's lock, and a descriptor
 * is made and entered under it, so no child sees the one step without the other. */
#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

uint32_t plait_fork_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool watching;
static struct {
  bool *holds; /* by descriptor */
  size_t capacity, count;
} registry;

static void empty_registry(void) {
  free(registry.holds);
  memset(&registry, 0, sizeof registry);
}

static void take_lock(void) { pthread_mutex_lock(&lock); }

void plait_forks_release(void) { pthread_mutex_unlock(&lock); }

static void enter_child(void) {
  for (size_t i = 0; i < registry.capacity; i++)
    if (registry.holds[i]) close((int)i);
  empty_registry();
  plait_fork_count++;
  plait_forks_release();
}

static void install_handlers(void) {
  watching = pthread_atfork(take_lock, plait_forks_release, enter_child) == 0;
}

/* glibc refuses every registration after one has failed, so there is no second try. */
bool plait_watch_forks(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, install_handlers);
  return watching;
}

void plait_forks_hold(void) {
  plait_watch_forks();
  take_lock();
}

static bool make_room(size_t descriptor) {
  if (descriptor < registry.capacity) return true;
  size_t capacity = 2 * descriptor + 256;
  bool *holds = realloc(registry.holds, capacity * sizeof *holds);
  if (!holds) return false;
  memset(holds + registry.capacity, 0, (capacity - registry.capacity) * sizeof *holds);
  registry.holds = holds;
  registry.capacity = capacity;
  return true;
}

/* Takes the result of a call that makes a descriptor, and gives it back. */
static int enter(int descriptor) {
  if (descriptor < 0) return -1;
  if (!watching || !make_room((size_t)descriptor)) {
    close(descriptor);
    errno = ENOMEM;
    return -1;
  }
  registry.count += !registry.holds[descriptor];
  registry.holds[descriptor] = true;
  return descriptor;
}

int plait_socket(int family) {
  plait_forks_hold();
  int descriptor = enter(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  plait_forks_release();
  return descriptor;
}

int plait_accept(int listener) {
  plait_forks_hold();
  int descriptor = enter(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
  plait_forks_release();
  return descriptor;
}

void plait_close(int descriptor) {
  if (descriptor < 0) return;
  int code = errno;
  plait_forks_hold();
  if ((size_t)descriptor < registry.capacity && registry.holds[descriptor]) {
    registry.holds[descriptor] = false;
    if (--registry.count == 0) empty_registry();
  }
  close(descriptor);
  plait_forks_release();
  errno = code;
}

void plait_reserve_standard_streams(void) {
  int descriptor;
  do descriptor = open("/", O_PATH | O_CLOEXEC);
  while (descriptor >= 0 && descriptor <= STDERR_FILENO);
  plait_close(descriptor);
}

typedef struct {
  struct msghdr header;
  struct iovec part;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} envelope;

/* The length is not padded, so the kernel drops all but the first of the descriptors sent. */
static void prepare(envelope *message, const void *bytes, size_t size) {
  *message = (envelope){.header = {.msg_iov = &message->part,
                                   .msg_iovlen = 1,
                                   .msg_control = message->control,
                                   .msg_controllen = CMSG_LEN(sizeof(int))},
                        .part = {(void *)bytes, size}};
}

ssize_t plait_send_descriptor(int socket, const void *bytes, size_t size, int parcel) {
  envelope message;
  prepare(&message, bytes, size);
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof parcel);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(rights), &parcel, sizeof parcel);
  return sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t plait_receive_descriptor(int socket, void *bytes, size_t size, int *parcel) {
  envelope message;
  prepare(&message, bytes, size);
  *parcel = -1;
  plait_forks_hold();
  ssize_t received = recvmsg(socket, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  struct cmsghdr *rights = received > 0 ? CMSG_FIRSTHDR(&message.header) : NULL;
  if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS &&
      rights->cmsg_len == CMSG_LEN(sizeof *parcel)) {
    memcpy(parcel, CMSG_DATA(rights), sizeof *parcel);
    *parcel = enter(*parcel);
  }
  plait_forks_release();
  return received;
}
