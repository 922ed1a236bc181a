/* The timing loop's adapter for gloo: float32 sums and broadcasts, with a choice of algorithms.
 * The ranks are started by mpirun, find each other through the folder GLOO_STORE, and talk over
 * the interface GLOO_SOCKET_IFNAME. An exception of gloo's ends the program. */
#include <err.h>
#include <gloo/allreduce.h>
#include <gloo/allreduce_halving_doubling.h>
#include <gloo/allreduce_ring.h>
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/broadcast_one_to_all.h>
#include <gloo/config.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/rendezvous/prefix_store.h>
#include <gloo/transport/tcp/device.h>
#include <unistd.h>

#include <climits>
#include <cstring>
#include <functional>

#include "library.h"

namespace {

using Context = std::shared_ptr<gloo::Context>;
using Action = std::function<void()>;
using Algorithm = gloo::AllreduceOptions::Algorithm;
using Combine = void (*)(void *, const void *, const void *, size_t);

struct Candidate {
  const char *name;
  std::function<Action()> make;
};

/* Polling pairs avoid the hand-off from gloo's thread. Their writes block, so two ranks that both
 * send more than the sockets hold would deadlock. */
constexpr size_t kLargestPolled = 64 << 10;

struct Instance {
  bool all_algorithms;
  Context threaded;
  Context polling; /* only with all algorithms */
};

struct PreparedCall {
  bench_library *library;
  Action action;
};

Instance &InstanceOf(bench_library *self) { return *static_cast<Instance *>(self->state); }

const char *Setting(const char *name) {
  const char *value = getenv(name);
  if (!value) errx(EXIT_FAILURE, "%s is not set", name);
  return value;
}

Context Connect(const char *name, int rank, int size) {
  gloo::transport::tcp::attr attributes;
  attributes.iface = Setting("GLOO_SOCKET_IFNAME");
  attributes.ai_family = AF_INET;
  auto device = gloo::transport::tcp::CreateDevice(attributes);
  gloo::rendezvous::FileStore files(Setting("GLOO_STORE"));
  gloo::rendezvous::PrefixStore store(name, files);
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
  context->setTimeout(std::chrono::minutes(2));
  context->connectFullMesh(store, device);
  return context;
}

void Open(bench_library *self, int *rank, int *size) {
  Instance &instance = InstanceOf(self);
  *rank = std::stoi(Setting("OMPI_COMM_WORLD_RANK"));
  *size = std::stoi(Setting("OMPI_COMM_WORLD_SIZE"));
  instance.threaded = Connect(instance.all_algorithms ? "all" : "current", *rank, *size);
  if (!instance.all_algorithms) return;
  instance.polling = Connect("polling", *rank, *size);
  bool spin = *size <= sysconf(_SC_NPROCESSORS_ONLN);
  for (int peer = 0; peer < *size; peer++)
    if (peer != *rank) instance.polling->getPair(peer)->setSync(true, spin);
}

void Barrier(bench_library *self) {
  gloo::BarrierOptions options(InstanceOf(self).threaded);
  gloo::barrier(options);
}

void Close(bench_library *self) {
  Barrier(self);
  delete &InstanceOf(self);
}

const char *Describe(bench_library *) {
  static const std::string text =
      "gloo " + std::to_string(GLOO_VERSION_MAJOR) + "." + std::to_string(GLOO_VERSION_MINOR);
  return text.c_str();
}

float *Floats(bench_span span) { return reinterpret_cast<float *>(span.data); }

Action Allreduce(const Context &threaded, const bench_call *call, Algorithm algorithm) {
  auto options = std::make_shared<gloo::AllreduceOptions>(threaded);
  size_t count = call_elements(call, call->bytes);
  if (!call->in_place) options->setInput(Floats(call->in), count);
  options->setOutput(Floats(call->out), count);
  options->setAlgorithm(algorithm);
  options->setReduceFunction(static_cast<Combine>(gloo::sum<float>));
  return [options] { gloo::allreduce(*options); };
}

Action Broadcast(const Context &threaded, const bench_call *call) {
  auto options = std::make_shared<gloo::BroadcastOptions>(threaded);
  options->setOutput(Floats(call->out), call_elements(call, call->bytes));
  options->setRoot(call->root);
  return [options] { gloo::broadcast(*options); };
}

/* The older interface: an object that is bound to its tensor, and works in place. */
template <typename Class, typename... Extra>
Candidate Bound(const char *name, const Context &context, const bench_call *call, Extra... extra) {
  return {name, [=]() -> Action {
            auto object = std::make_shared<Class>(context, std::vector<float *>{Floats(call->out)},
                                                  call_elements(call, call->bytes), extra...);
            return [object] { object->run(); };
          }};
}

std::vector<Candidate> Candidates(const Instance &instance, const bench_call *call) {
  const Context &threaded = instance.threaded, &polling = instance.polling;
  if (strcmp(call->dtype_name, "float32") != 0 || call->gap || !call->bytes) return {};
  if (call->operation == BROADCAST) {
    Candidate tree = {"binomial tree", [=] { return Broadcast(threaded, call); }};
    if (!polling) return {tree};
    return {tree, Bound<gloo::BroadcastOneToAll<float>>("one to all", threaded, call, call->root)};
  }
  if (call->operation != ALLREDUCE || strcmp(call->reduction, "sum") != 0) return {};
  std::vector<Candidate> list = {
      {"ring", [=] { return Allreduce(threaded, call, Algorithm::RING); }},
      {"bcube", [=] { return Allreduce(threaded, call, Algorithm::BCUBE); }}};
  if (!polling || !call->in_place || call->bytes > INT_MAX) return list;
  using Halving = gloo::AllreduceHalvingDoubling<float>;
  using Whole = gloo::AllreduceRing<float>;
  list.push_back(Bound<Halving>("halving-doubling", threaded, call));
  list.push_back(Bound<gloo::AllreduceRingChunked<float>>("chunked ring", threaded, call));
  /* This one sends the whole tensor size - 1 times. */
  if (call->size == 2 || call->bytes <= kLargestPolled)
    list.push_back(Bound<Whole>("plain ring", threaded, call));
  if (call->bytes <= kLargestPolled) {
    list.push_back(Bound<Halving>("halving-doubling, polling", polling, call));
    list.push_back(Bound<Whole>("plain ring, polling", polling, call));
  }
  return list;
}

void Run(void *state) { static_cast<PreparedCall *>(state)->action(); }

/* No rank may still be using an object's buffers when another destroys its own. */
void Release(void *state) {
  auto *prepared = static_cast<PreparedCall *>(state);
  Barrier(prepared->library);
  delete prepared;
}

bench_prepared Prepare(bench_library *self, const bench_call *call, int choice) {
  std::vector<Candidate> candidates = Candidates(InstanceOf(self), call);
  if (static_cast<size_t>(choice) >= candidates.size()) return {};
  auto *prepared = new PreparedCall{self, candidates[choice].make()};
  Barrier(self);
  return {candidates[choice].name, Run, Release, prepared};
}

void Maximum(bench_library *self, double *values, size_t count) {
  gloo::AllreduceOptions options(InstanceOf(self).threaded);
  options.setOutput(values, count);
  options.setReduceFunction(static_cast<Combine>(gloo::max<double>));
  gloo::allreduce(options);
}

}  // namespace

bench_library adapter_for_gloo(bool all_algorithms) {
  bench_library library = {};
  library.open = Open;
  library.close = Close;
  library.describe = Describe;
  library.prepare = Prepare;
  library.barrier = Barrier;
  library.maximum = Maximum;
  library.state = new Instance{all_algorithms, nullptr, nullptr};
  return library;
}
