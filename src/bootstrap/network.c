/* Finds this host's addresses, picks among them, and listens. */
#include "bootstrap/network.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bootstrap/ip.h"

plait_status plait_network_identify(const plait_settings *settings, plait_card *card) {
  char name[HOST_NAME_MAX + 1] = "";
  if (gethostname(name, sizeof name) != 0)
    return plait_fail_system(errno, "cannot learn this host's name");
  for (size_t i = 0; i < sizeof card->hostname - 1 && name[i]; i++)
    card->hostname[i] = (uint8_t)name[i] < ' ' ? '?' : name[i];
  card->pid = getpid();

  /* Abstract Unix sockets and the loopback interface belong to a network namespace. */
  char boot[36];
  struct stat namespace;
  int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
  bool known = file >= 0 && read(file, boot, sizeof boot) == sizeof boot &&
               stat("/proc/thread-self/ns/net", &namespace) == 0;
  int code = errno;
  if (file >= 0) close(file);
  if (known)
    card->machine = plait_hash(plait_hash_bytes(0, boot, sizeof boot), namespace.st_ino);
  else if (code == ENOENT || code == EACCES || code == EPERM)
    card->machine = plait_hash_bytes(0, name, strlen(name));
  else
    return plait_fail_system(code, "cannot learn from /proc which host this is");

  card->host = plait_hash(card->machine, geteuid());
  for (const char *letter = settings->host; letter && *letter; letter++)
    card->host = plait_hash(card->host, (uint64_t)tolower((uint8_t)*letter));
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
  int32_t width = plait_address_is_four(&subnet) ? 32 : 128;
  int32_t bits = width;
  plait_status status = slash ? plait_parse_integer("the prefix length in PLAIT_INTERFACE",
                                                    slash + 1, 0, width, &bits)
                              : PLAIT_OK;
  if (status == PLAIT_OK) *matches |= plait_ip_in_subnet(address, &subnet, 128 - width + bits);
  return status;
}

static plait_status list_matches(const char *list, const char *name, const plait_address *address,
                                 bool *matches) {
  static const char separators[] = ", \t";
  plait_status status = PLAIT_OK;
  *matches = false;
  while (status == PLAIT_OK && *(list += strspn(list, separators))) {
    char item[64] = "";
    size_t length = strcspn(list, separators);
    memcpy(item, list, PLAIT_MIN(length, sizeof item - 1));
    status = item_matches(item, name, address, matches);
    list += length;
  }
  return status;
}

/* A link-local IPv6 address means nothing without the interface, which differs between hosts. */
static bool is_usable(const struct ifaddrs *entry, plait_address *address) {
  static const plait_address link_local = {.ip = {0xfe, 0x80}};
  return entry->ifa_addr && entry->ifa_flags & IFF_UP &&
         plait_address_from_socket(entry->ifa_addr, address) &&
         !plait_ip_in_subnet(address, &link_local, 10);
}

static bool card_has(const plait_card *card, const plait_address *address) {
  for (int i = 0; i < card->address_count; i++)
    if (plait_ip_equal(&card->addresses[i], address)) return true;
  return false;
}

static void offer(plait_card *card, plait_address address) {
  address.port = 0;
  if (card->address_count < PLAIT_MAX_ADDRESSES && !card_has(card, &address))
    card->addresses[card->address_count++] = address;
}

plait_status plait_network_survey(const plait_settings *settings, plait_card *card) {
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
      if (matches) offer(card, address);
    }
  }
  freeifaddrs(list);
  if (status != PLAIT_OK || !wanted || card->address_count) return status;
  return plait_fail(PLAIT_ERR_ARGUMENT,
                    "PLAIT_INTERFACE is \"%.64s\", but %s has no such interface or subnet that is "
                    "up and has an address",
                    wanted, card->hostname);
}

bool plait_network_is_needed(const plait_card *all) {
  for (int32_t rank = 1; rank < all[0].size; rank++)
    if (all[rank].host != all[0].host) return true;
  return all[0].transport == PLAIT_TRANSPORT_TCP;
}

/* How many leading bits the address has in common with the closest that another machine has. The
 * networks that hosts share stand out by this. All 128 mean that it names no one host. */
static int kinship(const plait_card *all, const plait_card *card, const plait_address *address) {
  int bits = 0;
  for (int32_t rank = 0; rank < card->size; rank++) {
    if (all[rank].machine == card->machine) continue;
    for (int i = 0; i < all[rank].address_count; i++)
      while (bits < 128 && plait_ip_in_subnet(address, &all[rank].addresses[i], bits + 1)) bits++;
  }
  return bits;
}

plait_status plait_network_choose(const plait_settings *settings, const plait_card *all,
                                  const plait_address *reached, plait_card *card) {
  bool spread = false;
  for (int32_t rank = 0; rank < card->size; rank++) spread |= all[rank].machine != card->machine;
  const plait_card found = *card;
  bool named = settings->network_interface;
  card->address_count = 0;
  if (!spread && !named) {
    offer(card, plait_loopback);
    return PLAIT_OK;
  }
  bool outside = !plait_ip_is_loopback(reached) && !plait_ip_equal(reached, &plait_wildcard);
  if (named ? card_has(&found, reached) : outside && kinship(all, card, reached) < 128)
    offer(card, *reached);
  int kinships[PLAIT_MAX_ADDRESSES];
  for (int i = 0; i < found.address_count; i++)
    kinships[i] = kinship(all, card, &found.addresses[i]);
  for (int bits = 127; bits >= 0; bits--)
    for (int i = 0; i < found.address_count; i++)
      if (kinships[i] == bits) offer(card, found.addresses[i]);
  if (card->address_count) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_SYSTEM,
                    "the job has several hosts, but %s has no address%s that is its own and that "
                    "they could reach",
                    card->hostname, named ? " in PLAIT_INTERFACE" : "");
}

/* Ranks start at different places in the range, so that few try a port in vain. */
static int listen_in_range(const plait_settings *settings, int32_t rank, plait_address *address) {
  int span = settings->last_port - settings->first_port + 1;
  errno = EADDRINUSE;
  for (int i = 0; i < span && errno == EADDRINUSE; i++) {
    address->port = (uint16_t)(settings->first_port + (rank + i) % span);
    /* The next communicator's rendezvous needs it. */
    if (address->port && address->port == settings->master_port) continue;
    int listener = plait_ip_listen(address);
    if (listener >= 0) return listener;
  }
  return -1;
}

plait_status plait_network_listen(const plait_settings *settings, plait_card *card,
                                  plait_peer_table *roster) {
  int count = card->address_count;
  card->address_count = 0;
  for (int i = 0; i < count; i++) {
    plait_address address = card->addresses[i];
    int listener = listen_in_range(settings, card->rank, &address);
    /* An IPv6 address cannot be bound while the kernel checks that nobody else has it. */
    if (listener < 0 && errno == EADDRNOTAVAIL && (card->address_count || i + 1 < count)) continue;
    if (listener < 0 && errno == EADDRINUSE && settings->first_port)
      return plait_fail(PLAIT_ERR_SYSTEM,
                        "every port from %u to %u is in use on %s: PLAIT_PORTS needs one for each "
                        "rank and communicator on a host",
                        settings->first_port, settings->last_port, card->hostname);
    if (listener < 0)
      return plait_fail_system(errno, "cannot listen on %s (PLAIT_INTERFACE, PLAIT_PORTS)",
                               plait_address_describe(&address).text);
    roster->listeners[roster->listener_count++] = listener;
    address = plait_ip_of_socket(listener);
    if (!address.port) return plait_fail_system(errno, "cannot learn a listener's port");
    card->addresses[card->address_count++] = address;
  }
  return PLAIT_OK;
}
