/* Translates what a worker waits for into the watchdog's terms. */
#include "progress/wait_list.h"

plait_wait_entry *plait_wait_list_add(plait_wait_list *list, const plait_link_table *table,
                                      plait_link_kind kind, int32_t peer) {
  PLAIT_ASSERT(list->count < table->size);
  const plait_link_entry *entry = plait_link_table_entry(table, kind, peer);
  list->entries[list->count] =
      (plait_wait_entry){.rank = peer,
                         .link = entry->link,
                         .dialling = entry->connecting && plait_link_table_dials(table, peer)};
  return &list->entries[list->count++];
}

void plait_wait_list_add_for_arena(plait_wait_list *list, const plait_link_table *table) {
  int32_t child = table->arena_child, rank = child >= 0 ? child : table->arena_parent;
  if (rank >= 0)
    list->entries[list->count++] =
        (plait_wait_entry){.rank = rank, .needed = POLLIN, .dialling = child >= 0};
}

static plait_link_state state_of(const plait_wait_entry *entry) {
  if (!entry->link) return entry->dialling ? PLAIT_LINK_DIALLING : PLAIT_LINK_MISSING;
  if (entry->link->ended & entry->needed) return PLAIT_LINK_ENDED;
  return (entry->needed & POLLOUT) || entry->needs_credit ? PLAIT_LINK_FULL : PLAIT_LINK_OPEN;
}

void plait_wait_list_summarise(plait_wait_list *list, plait_awaited *awaited) {
  list->call.awaited = awaited;
  list->call.awaited_count = 0;
  for (const plait_wait_entry *e = list->entries; e < list->entries + list->count; e++) {
    if (e->needed)
      awaited[list->call.awaited_count++] = (plait_awaited){e->rank, state_of(e), e->untimed};
    else if (list->call.any_rank && e->link && (e->link->ended & POLLIN))
      awaited[list->call.awaited_count++] =
          (plait_awaited){e->rank, PLAIT_LINK_ENDED_OPTIONAL, true};
  }
}
