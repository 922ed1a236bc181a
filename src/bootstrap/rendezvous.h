/* Decides where the ranks meet. */
#ifndef PLAIT_BOOTSTRAP_RENDEZVOUS_H
#define PLAIT_BOOTSTRAP_RENDEZVOUS_H

#include "bootstrap/launcher/launcher.h"
#include "bootstrap/store/store.h"

/* `url` holds the parsed PLAIT_STORE, if that is set, and must outlive the exchange in any case. */
plait_status plait_rendezvous_open(const plait_settings *settings, const plait_launcher *launcher,
                                   plait_url *url, plait_exchange **exchange);
/* The same choice among the ways that outlast start-up, and that need no rank. It opens a store, or
 * else leaves `store` alone and gives the address in the URL's endpoint. */
plait_status plait_rendezvous_find_lasting(const plait_settings *settings, plait_url *url,
                                           plait_store_client *store);

/* The first host of a list as Slurm writes them: n01 for n[01-04,07],m2. A pure function, false
 * for a malformed list. */
bool plait_first_of_host_list(const char *list, char host[PLAIT_HOST_CAPACITY]);

#endif
