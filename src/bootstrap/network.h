/* Which host this rank is on, and on which of its addresses it listens. */
#ifndef PLAIT_BOOTSTRAP_NETWORK_H
#define PLAIT_BOOTSTRAP_NETWORK_H

#include "bootstrap/rank_info.h"

/* Fills in the machine, host, host name and pid. */
plait_status plait_network_identify(const plait_settings *settings, plait_rank_info *info);

/* Lists in the rank info, without ports, the addresses that other hosts might reach. */
plait_status plait_network_list_addresses(const plait_settings *settings, plait_rank_info *info);

/* Whether any two ranks will talk over TCP. Every rank gives the same answer. */
bool plait_network_is_needed(const plait_rank_info *all);

/* Replaces the addresses in `info` with those worth listening on, the most promising first. It goes
 * by the addresses of all ranks, and by the one from which this rank reached the rendezvous. It
 * does no I/O. */
plait_status plait_network_choose(const plait_settings *settings, const plait_rank_info *all,
                                  const plait_address *reachable_address, plait_rank_info *info);

/* Listens on the rank info's addresses and writes their ports. The peer table gets the sockets. */
plait_status plait_network_listen(const plait_settings *settings, plait_rank_info *info,
                                  plait_peer_table *peers);
/* The same for a Unix socket, whose name it makes up. */
plait_status plait_network_listen_locally(plait_rank_info *info, plait_peer_table *peers);

#endif
