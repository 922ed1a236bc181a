/* Which host this rank is on, and on which of its addresses it listens. */
#ifndef PLAIT_BOOTSTRAP_NETWORK_H
#define PLAIT_BOOTSTRAP_NETWORK_H

#include "bootstrap/card.h"

/* Fills in the machine, host, host name and pid. */
plait_status plait_network_identify(const plait_settings *settings, plait_card *card);

/* Lists in the card, without ports, the addresses that other hosts might reach. */
plait_status plait_network_survey(const plait_settings *settings, plait_card *card);

/* Whether any two ranks will talk over TCP. Every rank gives the same answer. */
bool plait_network_is_needed(const plait_card *all);

/* Replaces the card's addresses with those worth listening on, the most promising first, given
 * what every rank has found and the address that `reached` the rendezvous. It does no I/O. */
plait_status plait_network_choose(const plait_settings *settings, const plait_card *all,
                                  const plait_address *reached, plait_card *card);

/* Listens on the card's addresses and writes their ports. The roster gets the sockets. */
plait_status plait_network_listen(const plait_settings *settings, plait_card *card,
                                  plait_peer_table *roster);

#endif
