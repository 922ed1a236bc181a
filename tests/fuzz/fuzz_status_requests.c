/* What a client sends to the socket for plait-status, which a real communicator of one rank serves.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "comm/survey_protocol.h"
#include "fuzz/fuzz.h"
#include "fuzz/wrap.h"

static plait_comm *comm;
static struct sockaddr_storage server;
static socklen_t server_length;

WRAP(int, bind, (int socket, const void *address, socklen_t length)) {
  memcpy(&server, address, server_length = length);
  return real_bind(socket, address, length);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  if (!comm) {
    plait_config config;
    plait_config_init(&config);
    config.rank = 0;
    config.size = 1;
    REQUIRE(plait_comm_create(&config, &comm) == PLAIT_OK);
  }
  int client = socket(AF_UNIX, SOCK_STREAM, 0);
  REQUIRE(connect(client, (struct sockaddr *)&server, server_length) == 0);
  REQUIRE(send(client, bytes, PLAIT_MIN(size, 256), 0) >= 0 && shutdown(client, SHUT_WR) == 0);
  for (plait_record_header header; recv(client, &header, sizeof header, MSG_WAITALL) > 0;) {
    char payload[PLAIT_ERROR_CAPACITY];
    REQUIRE(header.kind <= PLAIT_RECORD_ANSWER && header.size <= sizeof payload);
    REQUIRE(!header.size || recv(client, payload, header.size, MSG_WAITALL) == header.size);
  }
  close(client);
  REQUIRE(plait_barrier(comm, NULL) == PLAIT_OK);
  return 0;
}
