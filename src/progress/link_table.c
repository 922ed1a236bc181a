/* The table of a communicator's data links. */
#include "progress/link_table.h"

#include <stdlib.h>

#include "base/error.h"

plait_status plait_link_table_init(plait_link_table *table, int32_t rank, int32_t size,
                                   plait_connect_fn connect, void *user) {
  *table = (plait_link_table){
      .rank = rank,
      .size = size,
      .entries = calloc((size_t)size * PLAIT_LINK_KINDS, sizeof(plait_link_entry)),
      .connect = connect,
      .user = user,
      .arena_child = -1};
  return table->entries ? PLAIT_OK : plait_fail_memory("the table of links");
}

static bool close_links(plait_link_table *table, bool all) {
  if (table->arena) table->arena->transport->close(table->arena);
  table->arena = NULL;
  bool none_left = true;
  for (int32_t i = 0; table->entries && i < table->size * PLAIT_LINK_KINDS; i++) {
    plait_link *link = table->entries[i].link;
    if (link && (all || link->transport->delivered(link))) {
      link->transport->close(link);
      table->entries[i].link = NULL;
    } else if (link) {
      none_left = false;
    }
  }
  return none_left;
}

bool plait_link_table_close_delivered(plait_link_table *table) { return close_links(table, false); }

void plait_link_table_free(plait_link_table *table) {
  close_links(table, true);
  free(table->entries);
}

void plait_link_table_connect(plait_link_table *table, plait_link_kind kind, int32_t peer) {
  PLAIT_ASSERT(peer != table->rank);
  plait_link_entry *entry = plait_link_table_entry(table, kind, peer);
  if ((kind == PLAIT_P2P_LINK || plait_link_table_dials(table, peer)) && !entry->connecting &&
      !atomic_exchange(&entry->connecting, true))
    table->connect(table->user, kind, peer);
}

void plait_link_table_insert(plait_link_table *table, plait_link_kind kind, int32_t peer,
                             plait_link *link) {
  plait_link *none = NULL;
  if (!atomic_compare_exchange_strong(&plait_link_table_entry(table, kind, peer)->link, &none,
                                      link))
    link->transport->close(link);
  else if (kind == PLAIT_P2P_LINK)
    table->p2p_links++;
}
