/* The table of a communicator's data links. */
#include "progress/link_table.h"

#include <stdlib.h>

plait_status plait_ports_init(plait_ports *ports, int32_t rank, int32_t size,
                              void (*dial)(void *user, plait_port_kind kind, int32_t peer),
                              void *user) {
  *ports = (plait_ports){.rank = rank,
                         .size = size,
                         .ports = calloc((size_t)size * PLAIT_PORT_KINDS, sizeof(plait_port)),
                         .dial = dial,
                         .user = user};
  return ports->ports ? PLAIT_OK : plait_fail_memory("the table of links");
}

static bool close_links(plait_ports *ports, bool all) {
  bool none_left = true;
  for (int32_t i = 0; ports->ports && i < ports->size * PLAIT_PORT_KINDS; i++) {
    plait_link *link = ports->ports[i].link;
    if (link && (all || link->transport->delivered(link))) {
      link->transport->close(link);
      ports->ports[i].link = NULL;
    } else if (link) {
      none_left = false;
    }
  }
  return none_left;
}

bool plait_ports_close_delivered(plait_ports *ports) { return close_links(ports, false); }

void plait_ports_free(plait_ports *ports) {
  close_links(ports, true);
  free(ports->ports);
}

void plait_ports_attach(plait_ports *ports, plait_port_kind kind, int32_t peer, plait_link *link) {
  plait_link *none = NULL;
  plait_port *port = &ports->ports[(size_t)kind * (size_t)ports->size + (size_t)peer];
  if (!atomic_compare_exchange_strong(&port->link, &none, link))
    link->transport->close(link);
  else if (kind == PLAIT_PORT_INBOUND)
    ports->arrivals++;
}

static plait_link_state state_of(const plait_wait_entry *entry) {
  if (!entry->link) return entry->dials ? PLAIT_LINK_DIALLED : PLAIT_LINK_MISSING;
  if (entry->link->ended & entry->needed) return PLAIT_LINK_ENDED;
  return entry->needed & POLLOUT ? PLAIT_LINK_FULL : PLAIT_LINK_OPEN;
}

void plait_waits_summarise(plait_waits *waits, plait_awaited *awaited) {
  waits->call.awaited = awaited;
  waits->call.awaited_count = 0;
  for (const plait_wait_entry *e = waits->entries; e < waits->entries + waits->count; e++) {
    if (!e->needed) continue;
    awaited[waits->call.awaited_count++] = (plait_awaited){e->rank, state_of(e)};
  }
}
