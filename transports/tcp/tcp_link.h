/* A link over a TCP connection, or over several. */
#ifndef PLAIT_TCP_TCP_LINK_H
#define PLAIT_TCP_TCP_LINK_H

#include <plait/plait.h>

#include "link.h"
#include "tcp/rails.h"

/* Takes ownership of the stream, also on failure. */
plait_status plait_tcp_link_open(plait_stream stream, plait_link **link);

/* As plait_rails_offer, and false for a link of another transport. The link may be in use by
 * another thread meanwhile. The rail carries data once both ends have used the link again. */
bool plait_tcp_link_add_rail(plait_link *link, plait_stream stream,
                             plait_rail_description description);

#endif
