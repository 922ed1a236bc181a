/* The set of descriptors that a forked child closes. A fork takes the set's lock, and a descriptor
 * is made and registered under it, so no child sees the one step without the other. */
#include "base/descriptor.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/mutex.h"
#include "os/placeholder.h"
#include "os/socket.h"

uint32_t plait_fork_count;

static plait_mutex lock = PLAIT_MUTEX_INITIALIZER; /* guards the registry */
static bool watching;
static struct {
  bool *holds; /* by descriptor */
  size_t capacity, count;
} registry;

static void empty_registry(void) {
  PLAIT_ASSERT(plait_mutex_is_held(&lock));
  free(registry.holds);
  memset(&registry, 0, sizeof registry);
}

static void take_lock(void) { plait_mutex_lock(&lock); }

void plait_forks_release(void) { plait_mutex_unlock(&lock); }

static void after_fork_in_child(void) {
  for (size_t i = 0; i < registry.capacity; i++)
    if (registry.holds[i]) close((int)i);
  empty_registry();
  plait_fork_count++;
  plait_forks_release();
}

static void install_handlers(void) {
  watching = pthread_atfork(take_lock, plait_forks_release, after_fork_in_child) == 0;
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

/* Takes the result of a call that makes a descriptor, and returns it, or -1 and errno. */
static int register_descriptor(int descriptor) {
  PLAIT_ASSERT(plait_mutex_is_held(&lock));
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
  int descriptor = register_descriptor(plait_os_socket_create(family));
  plait_forks_release();
  return descriptor;
}

int plait_datagram_socket(void) {
  plait_forks_hold();
  int descriptor = register_descriptor(plait_os_datagram_socket_create());
  plait_forks_release();
  return descriptor;
}

int plait_accept(int listener) {
  plait_forks_hold();
  int descriptor = register_descriptor(plait_os_socket_accept(listener));
  plait_forks_release();
  return descriptor;
}

void plait_close(int descriptor) {
  if (descriptor < 0) return;
  int code = errno;
  plait_forks_hold();
  if ((size_t)descriptor < registry.capacity && registry.holds[descriptor]) {
    PLAIT_ASSERT(registry.count > 0);
    registry.holds[descriptor] = false;
    if (--registry.count == 0) empty_registry();
  }
  close(descriptor);
  plait_forks_release();
  errno = code;
}

void plait_reserve_standard_streams(void) {
  int descriptor;
  do descriptor = plait_os_open_placeholder();
  while (descriptor >= 0 && descriptor <= STDERR_FILENO);
  plait_close(descriptor);
}

typedef struct {
  struct msghdr header;
  struct iovec part;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} descriptor_message;

/* The length is not padded, so the kernel drops all but the first of the descriptors sent. */
static void prepare(descriptor_message *message, const void *bytes, size_t size) {
  *message = (descriptor_message){.header = {.msg_iov = &message->part,
                                             .msg_iovlen = 1,
                                             .msg_control = message->control,
                                             .msg_controllen = CMSG_LEN(sizeof(int))},
                                  .part = {(void *)bytes, size}};
}

ssize_t plait_send_descriptor(int socket, const void *bytes, size_t size, int passed_descriptor) {
  descriptor_message message;
  prepare(&message, bytes, size);
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof passed_descriptor);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(rights), &passed_descriptor, sizeof passed_descriptor);
  return sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t plait_receive_descriptor(int socket, void *bytes, size_t size, int *passed_descriptor) {
  descriptor_message message;
  prepare(&message, bytes, size);
  *passed_descriptor = -1;
  plait_forks_hold();
  ssize_t received = plait_os_socket_receive_descriptors(socket, &message.header);
  struct cmsghdr *rights = received > 0 ? CMSG_FIRSTHDR(&message.header) : NULL;
  if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS &&
      rights->cmsg_len == CMSG_LEN(sizeof *passed_descriptor)) {
    memcpy(passed_descriptor, CMSG_DATA(rights), sizeof *passed_descriptor);
    *passed_descriptor = register_descriptor(*passed_descriptor);
  }
  plait_forks_release();
  return received;
}
