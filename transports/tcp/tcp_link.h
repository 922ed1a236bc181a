/* A link over a TCP connection. */
#ifndef PLAIT_TCP_TCP_LINK_H
#define PLAIT_TCP_TCP_LINK_H

#include <plait/plait.h>

#include "link.h"
#include "socket/stream.h"

/* Takes ownership of the stream, also on failure. */
plait_status plait_tcp_link_open(plait_stream stream, plait_link **link);

#endif
