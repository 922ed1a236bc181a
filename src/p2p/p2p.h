/* The worker of a communicator's queue of sends and receives. It polls the links, and leaves the
 * packets to protocol.h. packet.h explains the protocol, and matching.h the matching. */
#ifndef PLAIT_P2P_P2P_H
#define PLAIT_P2P_P2P_H

#include "p2p/state.h"

extern const plait_worker_ops plait_p2p_ops;

/* For one that is zeroed, and is not moved afterwards. It makes the queue too. It is freed also
 * after a failure, or if it was never initialised. */
plait_status plait_p2p_init(plait_p2p *p2p, plait_link_table *links, plait_control *control,
                            const plait_settings *settings);
void plait_p2p_free(plait_p2p *p2p);

/* A rank reads its links only while it has a send or a receive pending. This has the progress
 * thread read them now, for a peer whose sends are held up. It is for the control thread. */
void plait_p2p_drain(plait_p2p *p2p);

#endif
