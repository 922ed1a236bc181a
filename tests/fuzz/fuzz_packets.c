/* Packets of sends and receives, to the real worker over a real link. Each step of the input makes
 * a call, or has the peer send a packet, and every call must end exactly once. */
#include <sys/socket.h>

#include "fuzz/hooks.h"
#include "fuzz/wrap.h"
#include "p2p/p2p.h"
#include "progress/completion.h"
#include "tcp/tcp_link.h"
#include "tensor/check.h"

enum { RECEIVE, SEND, PACKET, PROBE, ACTIONS };
enum { RANKS = 2, PEER = 1, MOST_ELEMENTS = 1 << 17 };

typedef struct {
  plait_p2p_request p2p;
  plait_message_info info;
  void *data;
} call;

static int open_requests;

static void free_call(call *c) {
  free(c->p2p.request.owned);
  free(c->data);
  free(c);
}

WRAP(void, plait_request_complete, (plait_work_queue * queue, plait_request *request)) {
  (void)queue;
  open_requests--;
  free_call(PLAIT_CONTAINER(request, call, p2p.request));
}

WRAP(void, plait_request_fail, (plait_work_queue * queue, plait_request *request)) {
  wrapped_plait_request_complete(queue, request);
}

static void make_call(plait_p2p *p2p, int action, fuzz_input *input) {
  static const DLDataType dtypes[] = {
      {kDLUInt, 8, 1}, {kDLFloat, 32, 1}, {kDLInt, 4, 1}, {kDLFloat, 32, 3}};
  uint8_t options = take_byte(input);
  int64_t count = take_number(input) % MOST_ELEMENTS, stride = options & 4 ? 2 : 1;
  DLTensor tensor = {.device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = dtypes[options % 4],
                     .shape = &count,
                     .strides = &stride};
  bool sends = action == SEND;
  plait_p2p_kind receive = options & 128 ? PLAIT_RECV_UP_TO : PLAIT_RECV;
  call *c = calloc(1, sizeof *c);
  REQUIRE(c);
  c->data = tensor.data = exact_block(plait_dtype_bytes(tensor.dtype, count * stride));
  c->p2p.call = (plait_p2p_call){.kind = sends             ? PLAIT_SEND
                                         : action == PROBE ? PLAIT_PROBE
                                                           : receive,
                                 .rank = !sends && options & 8 ? PLAIT_ANY_SOURCE : PEER,
                                 .tag = options >> 4 & 7,
                                 .info = &c->info};
  if (plait_view_init(&c->p2p.view, &tensor, "the tensor", !sends) == PLAIT_OK) {
    open_requests++;
    plait_p2p_ops.admit(p2p, &c->p2p.request);
  } else {
    free_call(c);
  }
}

static void drain(plait_link *link) {
  plait_message message;
  while (link->transport->receive(link, 0, NULL, &message) &&
         link->transport->receive(link, message.bytes, NULL, &message) && message.data)
    link->transport->release(link);
}

/* False if the worker has stopped reading, with the packet half sent. */
static bool send_packet(plait_p2p *p2p, plait_link *link, fuzz_input *input) {
  static const char data[PLAIT_MESSAGE_MAX];
  size_t bytes = take_number(input) % (sizeof data + 1);
  plait_packet packet;
  take_bytes(input, &packet, sizeof packet);
  while (!link->transport->send(link, &packet, data, bytes))
    if (!plait_p2p_ops.advance(p2p)) return false;
  return true;
}

/* Gives the peer's end. */
static plait_link *connect_peer(plait_link_table *table) {
  int pair[2];
  plait_link *links[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  for (int i = 0; i < 2; i++)
    REQUIRE(plait_tcp_link_open((plait_stream){.descriptor = pair[i]}, &links[i]) == PLAIT_OK);
  plait_link_table_insert(table, PLAIT_P2P_LINK, PEER, links[0]);
  return links[1];
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  plait_control control;
  plait_link_table links;
  plait_p2p p2p = {0};
  REQUIRE(plait_control_init(&control, 0, RANKS, PLAIT_SECOND, checking_hooks(RANKS)) == PLAIT_OK);
  REQUIRE(plait_link_table_init(&links, 0, RANKS, NULL, NULL) == PLAIT_OK);
  REQUIRE(plait_p2p_init(&p2p, &links, &control, NULL) == PLAIT_OK);
  REQUIRE(plait_work_queue_claim(p2p.queue));
  plait_link *peer = connect_peer(&links);

  for (bool flowing = true; flowing && input.size && control.error.published == PLAIT_OK;) {
    int action = take_byte(&input) % ACTIONS;
    if (action == PACKET)
      flowing = send_packet(&p2p, peer, &input);
    else
      make_call(&p2p, action, &input);
    do drain(peer);
    while (plait_p2p_ops.advance(&p2p));
  }

  plait_p2p_ops.abandon(&p2p);
  REQUIRE(open_requests == 0);
  plait_p2p_free(&p2p);
  peer->transport->close(peer);
  plait_link_table_free(&links);
  plait_control_free(&control);
  return 0;
}
