/* Asks the kernel what each socket has sent. */
#include "support/socket_bytes.h"

#include <criterion/criterion.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_DESCRIPTORS = 1024 };

uint64_t bytes_out_of_sockets(void) {
  uint64_t bytes = 0;
  for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++) {
    struct tcp_info info = {0};
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0)
      bytes += info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
  }
  return bytes;
}

void need_tcp_counters(void) {
  struct tcp_info info;
  socklen_t size = sizeof info;
  int descriptor = socket(AF_INET, SOCK_STREAM, 0);
  cr_assert(getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0);
  close(descriptor);
  if (size <= offsetof(struct tcp_info, tcpi_bytes_retrans))
    cr_skip_test("TCP_INFO has no counters of bytes here, as under qemu-user");
}
