/* Resets the TCP connections between the ranks of a test's own job. */
#ifndef PLAIT_TESTS_CONNECTIONS_H
#define PLAIT_TESTS_CONNECTIONS_H

#include <sys/types.h>

typedef enum { CONTROL_CONNECTIONS, DATA_CONNECTIONS } connection_kind;

/* Both act on the connections of that kind which the rank with this process id has accepted, and
 * return how many those are. They work in the test and in that rank. */

/* Both ends see a reset at once. */
int reset_connections(pid_t pid, connection_kind kind);
/* The firewall of the rank's host forgets the connections, and answers their next packet with a
 * reset. So only an end that sends sees one. It needs the network of namespaces.h. */
int reject_connections(pid_t pid, connection_kind kind, int host);

#endif
