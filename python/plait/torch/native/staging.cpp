// Stand-ins for tensors that the library cannot use: those of an accelerator, and views that are
// conjugated or negated only when they are read.
//
// An accelerator's tensors are copied to pinned memory and back on side streams, which first wait
// for the caller's. A long call is cut into chunks, so that the copies of some overlap with the
// transfer of another. The call ends when the last copy back has ended, so afterwards any stream
// may use the result, and the tensors may be freed.
#include <ATen/EmptyTensor.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <algorithm>

#include "arguments.hpp"

namespace plait_torch {
namespace {

// Every rank must cut a call alike, so these depend on nothing but the call.
constexpr int64_t kChunkBytes = 4 << 20, kLeastBlockBytes = 256 << 10;

// Applies `stand_in(tensor, is_read)` to a call's tensors, once to one that is used in place.
template <typename Function>
std::pair<Tensors, Tensors> stand_ins(const Tensors &in, const Tensors &out, Function stand_in) {
  Tensors inputs, outputs;
  for (const Tensor &tensor : in) inputs.push_back(stand_in(tensor, true));
  for (size_t i = 0; i < out.size(); i++)
    outputs.push_back(i < in.size() && out[i].is_same(in[i]) ? inputs[i] : stand_in(out[i], false));
  return {inputs, outputs};
}

bool is_lazy_view(const Tensor &tensor) { return tensor.is_conj() || tensor.is_neg(); }

Body with_resolved_views(Body body) {
  return [body = std::move(body)](Requests &requests, const Tensors &in, const Tensors &out) {
    auto [inputs, outputs] = stand_ins(in, out, [](const Tensor &tensor, bool) {
      return is_lazy_view(tensor) ? contiguous_copy(tensor) : tensor;
    });
    body(requests, inputs, outputs);
    then_copy(requests, out, outputs);
  };
}

// A side stream for each device that a call uses.
class SideStreams {
 public:
  SideStreams() = default;
  SideStreams(const SideStreams &) = delete;
  SideStreams &operator=(const SideStreams &) = delete;

  // After a failure, copies may still be using the call's tensors.
  ~SideStreams() {
    try {
      if (!is_idle_) synchronize();
    } catch (const std::exception &) {  // the device has failed, and its next use will say so
    }
  }

  void add(c10::Device device) {
    for (c10::Stream stream : streams_)
      if (stream.device() == device) return;
    c10::impl::VirtualGuardImpl interface(device.type());
    streams_.push_back(interface.getStreamFromGlobalPool(device, true));
    c10::Event produced(device.type());
    produced.record(interface.getStream(device));
    produced.block(streams_.back());
  }

  // Makes them the current streams while the function runs.
  template <typename Function>
  void run(Function function) const {
    c10::DeviceGuard device(streams_.front().device());
    c10::MultiStreamGuard guard(streams_);
    function();
  }

  std::vector<c10::Event> record() const {
    std::vector<c10::Event> events;
    for (c10::Stream stream : streams_) events.emplace_back(stream.device_type()).record(stream);
    return events;
  }

  void synchronize() {
    for (const c10::Event &event : record()) event.synchronize();
    is_idle_ = true;
  }

 private:
  std::vector<c10::Stream> streams_;
  bool is_idle_ = false;
};

Tensor host_stand_in(const Tensor &tensor, bool is_read) {
  if (tensor.is_cpu()) return is_lazy_view(tensor) ? contiguous_copy(tensor) : tensor;
  if (tensor.is_sparse()) return tensor.cpu();
  Tensor pinned = at::detail::empty_generic(
      tensor.sizes(), at::globalContext().getPinnedMemoryAllocator(tensor.device().type()),
      c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.scalar_type(), std::nullopt);
  if (is_read) pinned.copy_(tensor.resolve_conj().resolve_neg(), true);
  return pinned;
}

struct Chunk {
  // Starts the copies to the host, on the current streams.
  Chunk(const SideStreams &streams, const Tensors &in, Tensors out) : outputs(std::move(out)) {
    std::tie(host_inputs, host_outputs) = stand_ins(in, outputs, host_stand_in);
    on_host = streams.record();
  }

  Tensors outputs, host_inputs, host_outputs;
  std::vector<c10::Event> on_host;
};

// Without this, ranks whose tensors differ by whole chunks would not notice.
void check_same_length(Requests &requests, int64_t length) {
  Tensor extremes = at::tensor(Counts{length, -length});
  requests.start(plait_allreduce, extremes, extremes, plait_reduction_find("max"));
  requests.complete_until(requests.mark());
  const int64_t *values = extremes.const_data_ptr<int64_t>();
  if (values[0] != -values[1])
    fail(PLAIT_ERR_MISMATCH, "the ranks passed blocks of between ", -values[1], " and ", values[0],
         " elements to one collective");
}

class StagedBody {
 public:
  StagedBody(Call &call, std::shared_ptr<SideStreams> streams)
      : body_(std::move(call.body)),
        streams_(std::move(streams)),
        input_blocks_(call.input_blocks),
        output_blocks_(call.output_blocks) {}

  void operator()(Requests &requests, const Tensors &in, const Tensors &out) const {
    std::vector<Chunk> chunks;
    Tensor contiguous_output;
    streams_->run([&] {
      if (is_long(in, out))
        contiguous_output = cut(in[0], out[0], chunks);
      else
        chunks.emplace_back(*streams_, in, out);
    });
    if (chunks.size() > 1) check_same_length(requests, in[0].numel() / input_blocks_);
    for (const Chunk &chunk : chunks) {
      Requests::Mark earlier = requests.mark();
      for (const c10::Event &event : chunk.on_host) event.synchronize();
      body_(requests, chunk.host_inputs, chunk.host_outputs);
      then_copy_back(requests, chunk.outputs, chunk.host_outputs);
      requests.complete_until(earlier);
    }
    if (contiguous_output.defined()) then_copy_back(requests, out, {contiguous_output});
    requests.then([streams = streams_] { streams->synchronize(); });
  }

 private:
  // The number of elements that a chunk takes from each block.
  int64_t chunk_length(const Tensor &tensor) const {
    int64_t bytes = kChunkBytes / std::max(input_blocks_, output_blocks_);
    return std::max(bytes, kLeastBlockBytes) / tensor.element_size();
  }

  bool is_long(const Tensors &in, const Tensors &out) const {
    if (input_blocks_ == 0 || in.size() != 1 || out.size() != 1) return false;
    int64_t length = in[0].numel() / input_blocks_;
    return length > chunk_length(in[0]) && length * input_blocks_ == in[0].numel() &&
           length * output_blocks_ == out[0].numel() && !in[0].is_cpu() && !out[0].is_cpu();
  }

  // Gives the tensor that the chunks write: the output, or a copy if that is not contiguous.
  Tensor cut(const Tensor &input, const Tensor &output, std::vector<Chunk> &chunks) const {
    bool in_place = output.is_same(input) && input_blocks_ == output_blocks_;
    Tensor target = output.contiguous();
    Tensor in = (in_place ? target : input.contiguous()).view({input_blocks_, -1});
    Tensor out = target.view({output_blocks_, -1});
    int64_t length = chunk_length(input);
    for (int64_t start = 0; start < in.size(1); start += length) {
      Tensor part = in.slice(1, start, start + length);
      chunks.emplace_back(*streams_, Tensors{part},
                          Tensors{in_place ? part : out.slice(1, start, start + length)});
    }
    return target;
  }

  void then_copy_back(Requests &requests, const Tensors &to, const Tensors &from) const {
    requests.then([streams = streams_, to, from] {
      streams->run([&] {
        for (size_t i = 0; i < to.size(); i++)
          if (!to[i].is_same(from[i])) to[i].copy_(from[i], true);
      });
    });
  }

  Body body_;
  std::shared_ptr<SideStreams> streams_;
  int64_t input_blocks_, output_blocks_;
};

}  // namespace

void stage_if_needed(Call &call) {
  std::shared_ptr<SideStreams> streams;
  bool has_lazy_view = false;
  for (const Tensors *tensors : {&call.inputs, &call.outputs}) {
    for (const Tensor &tensor : *tensors) {
      has_lazy_view |= is_lazy_view(tensor);
      if (tensor.is_cpu()) continue;
      if (!streams) streams = std::make_shared<SideStreams>();
      streams->add(tensor.device());
    }
  }
  if (streams) {
    call.body = StagedBody(call, std::move(streams));
    call.blocks = true;
  } else if (has_lazy_view) {
    call.body = with_resolved_views(std::move(call.body));
  }
}

}  // namespace plait_torch
