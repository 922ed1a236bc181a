/* Packets of sends and receives, to a real mailbox over real links. Each step of the input makes a
 * call, or has the peer send a packet, and every call must end exactly once. */
#include <sys/socket.h>

#include "fuzz/hooks.h"
#include "fuzz/wrap.h"
#include "p2p/protocol.h"
#include "tcp/tcp_link.h"

enum { RECEIVE, SEND, PACKET, ANSWER, ACTIONS };
enum { RANKS = 2, PEER = 1, MOST_ELEMENTS = 1 << 17 };

static int open_requests;

WRAP(void, plait_lane_finish, (plait_lane * lane, plait_request *request)) {
  (void)lane;
  open_requests--;
  free(request->arrays);
  free(request);
}

WRAP(void, plait_lane_fail, (plait_lane * lane, plait_request *request, uint64_t number)) {
  (void)number;
  wrapped_plait_lane_finish(lane, request);
}

static void make_call(plait_mailbox *mailbox, bool sends, fuzz_input *input) {
  static const DLDataType dtypes[] = {
      {kDLUInt, 8, 1}, {kDLFloat, 32, 1}, {kDLInt, 4, 1}, {kDLFloat, 32, 3}};
  uint8_t options = take_byte(input);
  int64_t count = take_number(input) % MOST_ELEMENTS, stride = options & 4 ? 2 : 1;
  DLTensor tensor = {.device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = dtypes[options % 4],
                     .shape = &count,
                     .strides = &stride};
  plait_request *request = calloc(1, sizeof *request);
  REQUIRE(request);
  request->arrays = tensor.data = exact_block(plait_dtype_bytes(tensor.dtype, count * stride));
  request->postal = (plait_postal_call){
      .sends = sends, .peer = !sends && options & 8 ? PLAIT_ANY_RANK : PEER, .tag = options >> 4};
  if (plait_view_init(request->views, &tensor, "the tensor", !sends) == PLAIT_OK) {
    open_requests++;
    plait_mailbox_work.admit(mailbox, request);
  } else {
    free(request->arrays);
    free(request);
  }
}

static void drain(plait_link *link) {
  plait_message message;
  while (link->transport->receive(link, 0, NULL, &message) &&
         link->transport->receive(link, message.bytes, NULL, &message) && message.data)
    link->transport->release(link);
}

/* False if the mailbox has stopped reading, with the packet half sent. */
static bool send_packet(plait_mailbox *mailbox, plait_link *link, fuzz_input *input) {
  static const char data[PLAIT_MESSAGE_MAX];
  size_t bytes = take_number(input) % (sizeof data + 1);
  plait_packet packet;
  take_bytes(input, &packet, sizeof packet);
  while (!link->transport->send(link, &packet, data, bytes))
    if (!plait_mailbox_work.advance(mailbox)) return false;
  return true;
}

/* Gives the peer's end. */
static plait_link *connect_port(plait_ports *ports, plait_port_kind kind) {
  int pair[2];
  plait_link *links[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  for (int i = 0; i < 2; i++)
    REQUIRE(plait_tcp_link_open((plait_stream){.descriptor = pair[i]}, &links[i]) == PLAIT_OK);
  plait_ports_attach(ports, kind, PEER, links[0]);
  return links[1];
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  plait_monitor monitor;
  plait_ports ports;
  plait_lane lane = {.monitor = &monitor};
  REQUIRE(plait_monitor_init(&monitor, 0, RANKS, PLAIT_SECOND, checking_hooks(RANKS)) == PLAIT_OK);
  REQUIRE(plait_ports_init(&ports, 0, RANKS, NULL, NULL) == PLAIT_OK);
  plait_mailbox mailbox = {.lane = &lane, .ports = &ports, .monitor = &monitor};
  plait_link *inbound = connect_port(&ports, PLAIT_PORT_INBOUND);
  plait_link *outbound = connect_port(&ports, PLAIT_PORT_OUTBOUND);

  for (bool flowing = true; flowing && input.size && monitor.status == PLAIT_OK;) {
    int action = take_byte(&input) % ACTIONS;
    if (action == RECEIVE || action == SEND)
      make_call(&mailbox, action == SEND, &input);
    else
      flowing = send_packet(&mailbox, action == PACKET ? inbound : outbound, &input);
    do {
      drain(inbound);
      drain(outbound);
    } while (plait_mailbox_work.advance(&mailbox));
  }

  plait_mailbox_work.abandon(&mailbox);
  REQUIRE(open_requests == 0);
  plait_mailbox_free(&mailbox);
  inbound->transport->close(inbound);
  outbound->transport->close(outbound);
  plait_ports_free(&ports);
  plait_monitor_free(&monitor);
  return 0;
}
