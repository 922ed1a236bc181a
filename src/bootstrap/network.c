/* Finds this host's addresses, picks among them, and listens. */
#include "bootstrap/network.h"

#include <ctype.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "net/ip.h"
#include "net/listen.h"
#include "os/procfs.h"

plait_status plait_network_identify(const plait_settings *settings, plait_rank_info *info) {
  char name[HOST_NAME_MAX + 1] = "";
  if (gethostname(name, sizeof name) != 0)
    return plait_fail_system(errno, "cannot learn this host's name");
  for (size_t i = 0; i < sizeof info->hostname - 1 && name[i]; i++)
    info->hostname[i] = (uint8_t)name[i] < ' ' ? '?' : name[i];
  info->pid = getpid();

  /* Abstract Unix sockets and the loopback interface belong to a network namespace. */
  plait_os_network_namespace namespace;
  if (plait_os_get_network_namespace(&namespace))
    info->machine = plait_hash(plait_hash_bytes(0, namespace.boot_id, sizeof namespace.boot_id),
                               namespace.inode);
  else if (errno == ENOENT || errno == EACCES || errno == EPERM)
    info->machine = plait_hash_bytes(0, name, strlen(name));
  else
    return plait_fail_system(errno, "cannot learn from /proc which host this is");

  info->host = plait_hash(info->machine, geteuid());
  for (const char *character = settings->host; character && *character; character++)
    info->host = plait_hash(info->host, (uint64_t)tolower((uint8_t)*character));
  return PLAIT_OK;
}

/* One item of PLAIT_INTERFACE: a name, an address or a subnet. */
static plait_status item_matches(char *item, const char *name, const plait_address *address,
                                 bool *matches) {
  char *slash = strchr(item, '/');
  if (slash) *slash = '\0';
  plait_address subnet;
  if (!plait_ip_parse(item, &subnet)) {
    if (slash)
      return plait_fail(PLAIT_ERR_ARGUMENT, "\"%s\" in PLAIT_INTERFACE is no IP address", item);
    *matches |= strcasecmp(item, name) == 0;
    return PLAIT_OK;
  }
  int32_t width = plait_address_is_ipv4(&subnet) ? 32 : 128;
  int32_t bits = width;
  plait_status status = slash ? plait_parse_integer("the prefix length in PLAIT_INTERFACE",
                                                    slash + 1, 0, width, &bits)
                              : PLAIT_OK;
  if (status == PLAIT_OK) *matches |= plait_ip_in_subnet(address, &subnet, 128 - width + bits);
  return status;
}

typedef struct {
  char text[64];
} list_item;

/* Moves `*list` past its next item. False if it has none. */
static bool take_item(const char **list, list_item *item) {
  static const char separators[] = ", \t";
  *list += strspn(*list, separators);
  size_t length = strcspn(*list, separators);
  *item = (list_item){""};
  memcpy(item->text, *list, PLAIT_MIN(length, sizeof item->text - 1));
  *list += length;
  return length > 0;
}

static plait_status list_matches(const char *list, const char *name, const plait_address *address,
                                 bool *matches) {
  plait_status status = PLAIT_OK;
  *matches = false;
  for (list_item item; status == PLAIT_OK && take_item(&list, &item);)
    status = item_matches(item.text, name, address, matches);
  return status;
}

/* A link-local IPv6 address means nothing without the interface, which differs between hosts. */
static bool is_usable(const struct ifaddrs *entry, plait_address *address) {
  static const plait_address link_local = {.ip = {0xfe, 0x80}};
  return entry->ifa_addr && entry->ifa_flags & IFF_UP &&
         plait_address_from_socket(entry->ifa_addr, address) &&
         !plait_ip_in_subnet(address, &link_local, 10);
}

static bool has_address(const plait_rank_info *info, const plait_address *address) {
  for (int i = 0; i < info->address_count; i++)
    if (plait_ip_equal(&info->addresses[i], address)) return true;
  return false;
}

static void add_address(plait_rank_info *info, plait_address address) {
  address.port = 0;
  if (info->address_count < PLAIT_MAX_ADDRESSES && !has_address(info, &address))
    info->addresses[info->address_count++] = address;
}

/* One list serves hosts that differ, so an item that a host lacks is no error. */
static void log_skipped_items(const plait_settings *settings, const plait_rank_info *info,
                              const struct ifaddrs *interfaces) {
  const char *list = settings->network_interface;
  for (list_item item; take_item(&list, &item);) {
    bool matches = false;
    plait_address address;
    for (const struct ifaddrs *entry = interfaces; entry && !matches; entry = entry->ifa_next)
      if (is_usable(entry, &address))
        (void)list_matches(item.text, entry->ifa_name, &address, &matches);
    if (!matches)
      plait_log(settings->log, PLAIT_LOG_INFO,
                "rank %d skips \"%s\" in PLAIT_INTERFACE: %s has no such interface or subnet that "
                "is up and has an address",
                info->rank, item.text, info->hostname);
  }
}

plait_status plait_network_list_addresses(const plait_settings *settings, plait_rank_info *info) {
  const char *wanted = settings->network_interface;
  struct ifaddrs *list;
  if (getifaddrs(&list) != 0) return plait_fail_system(errno, "cannot list the network interfaces");
  plait_status status = PLAIT_OK;
  /* Interfaces without a carrier, as an idle container bridge is, get what room is left. */
  for (int running = 1; running >= 0; running--) {
    for (const struct ifaddrs *entry = list; entry && status == PLAIT_OK; entry = entry->ifa_next) {
      plait_address address;
      if (!is_usable(entry, &address) || !(entry->ifa_flags & IFF_RUNNING) != !running) continue;
      bool matches = !plait_ip_is_loopback(&address);
      if (wanted) status = list_matches(wanted, entry->ifa_name, &address, &matches);
      if (matches) add_address(info, address);
    }
  }
  if (status == PLAIT_OK && wanted) log_skipped_items(settings, info, list);
  freeifaddrs(list);
  if (status != PLAIT_OK || !wanted || info->address_count) return status;
  return plait_fail(PLAIT_ERR_ARGUMENT,
                    "PLAIT_INTERFACE is \"%.64s\", but %s has no such interface or subnet that is "
                    "up and has an address",
                    wanted, info->hostname);
}

bool plait_network_is_needed(const plait_rank_info *all) {
  for (int32_t rank = 1; rank < all[0].size; rank++)
    if (all[rank].host != all[0].host) return true;
  return all[0].transport == PLAIT_TRANSPORT_TCP;
}

/* The longest prefix, in bits, that the address shares with any address of another machine. A long
 * one suggests a common network. But 128 means that another machine has the very same address, as
 * with container bridges, so it is of no use. */
static int shared_prefix(const plait_rank_info *all, const plait_rank_info *info,
                         const plait_address *address) {
  int bits = 0;
  for (int32_t rank = 0; rank < info->size; rank++) {
    if (all[rank].machine == info->machine) continue;
    for (int i = 0; i < all[rank].address_count; i++)
      while (bits < 128 && plait_ip_in_subnet(address, &all[rank].addresses[i], bits + 1)) bits++;
  }
  return bits;
}

plait_status plait_network_choose(const plait_settings *settings, const plait_rank_info *all,
                                  const plait_address *reachable_address, plait_rank_info *info) {
  bool several_machines = false;
  for (int32_t rank = 0; rank < info->size; rank++)
    several_machines |= all[rank].machine != info->machine;
  const plait_rank_info found = *info;
  bool named = settings->network_interface;
  info->address_count = 0;
  if (!several_machines && !named) {
    add_address(info, plait_loopback);
    return PLAIT_OK;
  }
  bool outside = !plait_ip_is_loopback(reachable_address) &&
                 !plait_ip_equal(reachable_address, &plait_wildcard);
  if (named ? has_address(&found, reachable_address)
            : outside && shared_prefix(all, info, reachable_address) < 128)
    add_address(info, *reachable_address);
  int prefixes[PLAIT_MAX_ADDRESSES];
  for (int i = 0; i < found.address_count; i++)
    prefixes[i] = shared_prefix(all, info, &found.addresses[i]);
  for (int bits = 127; bits >= 0; bits--)
    for (int i = 0; i < found.address_count; i++)
      if (prefixes[i] == bits) add_address(info, found.addresses[i]);
  if (info->address_count) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_SYSTEM,
                    "the job has several hosts, but %s has no address%s that is its own and that "
                    "they could reach",
                    info->hostname, named ? " in PLAIT_INTERFACE" : "");
}

/* Ranks start at different places in the range, so that few try a port in vain. */
static int listen_in_range(const plait_settings *settings, int32_t rank, plait_address *address) {
  int span = settings->last_port - settings->first_port + 1;
  errno = EADDRINUSE;
  /* Twice round, since a relay of the rendezvous may give up one port and take another meanwhile.
   */
  for (int i = 0; i < 2 * span && errno == EADDRINUSE; i++) {
    address->port = (uint16_t)(settings->first_port + (rank + i) % span);
    /* The next communicator's rendezvous needs it. */
    if (address->port && address->port == settings->master_port) continue;
    int listener = plait_listen_on_ip(address);
    if (listener >= 0) return listener;
  }
  return -1;
}

plait_status plait_network_listen(const plait_settings *settings, plait_rank_info *info,
                                  plait_peer_table *peers) {
  int count = info->address_count;
  info->address_count = 0;
  for (int i = 0; i < count; i++) {
    plait_address address = info->addresses[i];
    int listener = listen_in_range(settings, info->rank, &address);
    /* An IPv6 address cannot be bound while the kernel checks that nobody else has it. */
    if (listener < 0 && errno == EADDRNOTAVAIL && (info->address_count || i + 1 < count)) continue;
    if (listener < 0 && errno == EADDRINUSE && settings->first_port)
      return plait_fail(PLAIT_ERR_SYSTEM,
                        "every port from %u to %u is in use on %s: PLAIT_PORTS needs one for each "
                        "rank and communicator on a host",
                        settings->first_port, settings->last_port, info->hostname);
    if (listener < 0)
      return plait_fail_system(errno, "cannot listen on %s (PLAIT_INTERFACE, PLAIT_PORTS)",
                               plait_address_describe(&address).text);
    peers->listeners[peers->listener_count++] = listener;
    address = plait_ip_of_socket(listener);
    if (!address.port) return plait_fail_system(errno, "cannot learn a listener's port");
    info->addresses[info->address_count++] = address;
  }
  return PLAIT_OK;
}

/* Anybody on the host can list the name, so it has nothing to do with the job's id. */
plait_status plait_network_listen_locally(plait_rank_info *info, plait_peer_table *peers) {
  uint8_t random[12];
  char digits[2 * sizeof random + 1];
  if (getentropy(random, sizeof random) != 0)
    return plait_fail_system(errno, "cannot get random bytes");
  plait_hex_encode(random, sizeof random, digits);
  (void)snprintf(info->socket_name, sizeof info->socket_name, "plait-%s", digits);
  peers->local_listener = plait_listen_on_name(info->socket_name);
  return peers->local_listener < 0 ? plait_fail_system(errno, "cannot listen on a Unix socket")
                                   : PLAIT_OK;
}
