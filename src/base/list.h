/* A circular, doubly linked list whose nodes are embedded in its items. The list is itself a node,
 * so it must not be moved. */
#ifndef PLAIT_BASE_LIST_H
#define PLAIT_BASE_LIST_H

#include "base/common.h"

typedef struct plait_list {
  struct plait_list *next, *previous;
} plait_list;

/* Makes an empty list, or a node that is in no list. */
static inline void plait_list_init(plait_list *list) { list->next = list->previous = list; }

/* For a node: whether it is in no list. */
static inline bool plait_list_is_empty(const plait_list *list) { return list->next == list; }

static inline void plait_list_append(plait_list *list, plait_list *node) {
  node->next = list;
  node->previous = list->previous;
  list->previous->next = node;
  list->previous = node;
}

/* A node that is in no list is accepted. */
static inline void plait_list_remove(plait_list *node) {
  node->previous->next = node->next;
  node->next->previous = node->previous;
  plait_list_init(node);
}

/* The first item, or NULL. */
#define PLAIT_LIST_FIRST(list, type, member) \
  (plait_list_is_empty(list) ? NULL : PLAIT_CONTAINER((list)->next, type, member))

#endif
