/* Decides where the ranks meet. */
#ifndef PLAIT_BOOTSTRAP_RENDEZVOUS_H
#define PLAIT_BOOTSTRAP_RENDEZVOUS_H

#include "bootstrap/exchange.h"
#include "bootstrap/launcher/launcher.h"
#include "bootstrap/url.h"

/* `url` holds the parsed PLAIT_STORE, if that is set, and must outlive the exchange in any case. */
plait_status plait_rendezvous_open(const plait_settings *settings, const plait_launcher *launcher,
                                   plait_url *url, plait_exchange **exchange);

/* The first host of a list as Slurm writes them: n01 for n[01-04,07],m2. A pure function, false
 * for a malformed list. */
bool plait_first_of_host_list(const char *list, char host[PLAIT_HOST_CAPACITY]);

#endif
