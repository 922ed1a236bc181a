/* Stand-ins for what a launcher serves to two ranks, since each fault needs a launch of its own.
 * tests/suites/launchers.sh runs the real ones. Both answer on threads, until the process ends. */
#ifndef PLAIT_TESTS_FAULTS_STARTUP_LAUNCHERS_H
#define PLAIT_TESTS_FAULTS_STARTUP_LAUNCHERS_H

void serve_pmi(int socket_of_rank_0, int socket_of_rank_1);
void serve_torch_store(int port);

#endif
