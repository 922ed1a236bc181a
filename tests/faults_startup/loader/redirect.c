/* Rewrites the addresses that the dynamic loader has filled in. */
#include "redirect.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTBEGIN(performance-no-int-to-ptr): ELF keeps addresses as numbers */

static void rewrite(const struct link_map *object, const Elf64_Xword *tags, int table, int size,
                    const redirection *list) {
  const Elf64_Rela *entries = (const Elf64_Rela *)tags[table];
  for (size_t i = 0; i < tags[size] / sizeof *entries; i++) {
    const Elf64_Sym *symbol = (const Elf64_Sym *)tags[DT_SYMTAB] + ELF64_R_SYM(entries[i].r_info);
    const char *name = (const char *)tags[DT_STRTAB] + symbol->st_name;
    for (const redirection *wanted = list; *name && wanted->name; wanted++) {
      if (strcmp(name, wanted->name) != 0) continue;
      Elf64_Addr slot = object->l_addr + entries[i].r_offset, page = (Elf64_Addr)getpagesize();
      if (mprotect((void *)(slot / page * page), page, PROT_READ | PROT_WRITE) != 0) abort();
      memcpy((void *)slot, &wanted->wrapper, sizeof wanted->wrapper);
    }
  }
}

/* NOLINTEND(performance-no-int-to-ptr) */

void redirect_calls(const char *library, const redirection *list) {
  for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
    if (!strstr(object->l_name, library)) continue;
    Elf64_Xword tags[DT_NUM] = {0};
    for (const Elf64_Dyn *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
      if (entry->d_tag < DT_NUM) tags[entry->d_tag] = entry->d_un.d_val;
    rewrite(object, tags, DT_RELA, DT_RELASZ, list);
    rewrite(object, tags, DT_JMPREL, DT_PLTRELSZ, list);
  }
}
