/* The receiving half of the protocol in packet.h: brings messages and receives together. */
#ifndef PLAIT_P2P_RECEIVER_H
#define PLAIT_P2P_RECEIVER_H

#include "p2p/state.h"

/* A new receive or probe. It ends here if its message has come. Gives the peer to which a CTS or
 * credits may now be due, or NULL. */
plait_p2p_peer *plait_receiver_post(plait_p2p *p2p, plait_p2p_request *request);

/* Checks the header of an EAGER, RTS, DATA or LATE_EAGER packet with `bytes` of data. False if the
 * peer has broken the protocol. `into` is set if the data's final place is known already. */
bool plait_receiver_check_packet(const plait_p2p *p2p, const plait_p2p_peer *peer,
                                 const plait_packet *packet, size_t bytes, void **into);
/* Takes in such a packet, once it has been checked and its data has come. */
void plait_receiver_take_packet(plait_p2p *p2p, plait_p2p_peer *peer, const plait_packet *packet,
                                const void *data, size_t bytes);

/* Puts a CTS in `peer->outgoing`. False if none is due. */
bool plait_receiver_prepare_cts(plait_p2p_peer *peer);

void plait_receiver_free_messages(plait_p2p *p2p);

#endif
