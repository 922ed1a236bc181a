/* RTM_GETROUTE, which the kernel answers before the send returns. */
#include "os/route.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct {
  struct nlmsghdr header;
  struct rtmsg route;
  char attributes[1024];
} route_message;

/* The length of the reply, which replaces the request, or -1. */
static ssize_t ask_kernel(route_message *message) {
  int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
  if (netlink < 0) return -1;
  ssize_t length = send(netlink, message, message->header.nlmsg_len, 0);
  if (length >= 0) length = recv(netlink, message, sizeof *message, MSG_DONTWAIT);
  int code = errno;
  close(netlink);
  errno = code;
  return length;
}

int plait_os_route(const void *destination, void *source, size_t size) {
  struct rtattr wanted = {.rta_len = (unsigned short)RTA_LENGTH(size), .rta_type = RTA_DST};
  route_message message = {
      .header = {.nlmsg_len = NLMSG_LENGTH(sizeof message.route) + wanted.rta_len,
                 .nlmsg_type = RTM_GETROUTE,
                 .nlmsg_flags = NLM_F_REQUEST},
      .route = {.rtm_family = size == 4 ? AF_INET : AF_INET6,
                .rtm_dst_len = (unsigned char)(8 * size)}};
  memcpy(message.attributes, &wanted, sizeof wanted);
  memcpy(message.attributes + sizeof wanted, destination, size);
  ssize_t length = ask_kernel(&message);
  if (length < 0) return -1;
  errno = ENETUNREACH;
  if (message.header.nlmsg_type != RTM_NEWROUTE) return -1;
  int interface = -1;
  length -= (ssize_t)offsetof(route_message, attributes);
  for (struct rtattr *attribute = (void *)message.attributes; RTA_OK(attribute, length);
       attribute = RTA_NEXT(attribute, length)) {
    if (attribute->rta_type == RTA_OIF) memcpy(&interface, RTA_DATA(attribute), sizeof interface);
    if (attribute->rta_type == RTA_PREFSRC && RTA_PAYLOAD(attribute) == size)
      memcpy(source, RTA_DATA(attribute), size);
  }
  return interface;
}
