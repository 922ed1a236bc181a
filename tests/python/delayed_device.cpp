// An accelerator for tests, as PyTorch's PrivateUse1 device. It keeps CUDA's rules, and punishes a
// program that breaks them:
// - A stream runs its operations later, on a thread of its own.
// - The host cannot touch the device's memory, and crashes if it tries.
// - A copy is asynchronous only if the host's side of it is pinned.
// - Freed memory is overwritten as soon as the streams that are known to use it get that far.
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <sys/mman.h>
#include <torch/library.h>
#include <torch/version.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace {

constexpr auto kType = c10::DeviceType::PrivateUse1;
constexpr size_t kRegionBytes = size_t{16} << 30;
constexpr int kGarbage = 0x7f;

c10::Device device() { return {kType, 0}; }

// ---- Streams and events ----

// Becomes ready when a stream has run everything up to some point.
using Marker = std::shared_future<void>;

bool is_reached(const Marker &marker) {
  return !marker.valid() || marker.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void wait_for(const Marker &marker) {
  if (marker.valid()) marker.wait();
}

class Queue {
 public:
  void push(std::function<void()> operation) {
    std::lock_guard lock(mutex_);
    std::promise<void> done;
    Marker previous = std::exchange(end_, done.get_future().share());
    std::thread([previous, operation = std::move(operation), done = std::move(done)]() mutable {
      wait_for(previous);
      operation();
      operation = nullptr;
      done.set_value();
    }).detach();
  }

  Marker end() {
    std::lock_guard lock(mutex_);
    return end_;
  }

 private:
  std::mutex mutex_;
  Marker end_;
};

// The first is the default stream, and the others are the pool.
std::array<Queue, 33> queues;
thread_local c10::StreamId current_stream = 0;

c10::Stream stream_of(c10::StreamId id) { return c10::Stream(c10::Stream::UNSAFE, device(), id); }

// ---- Memory ----

// Addresses are never used twice, so memory that is used after it was freed holds garbage.
class Region {
 public:
  explicit Region(int protection)
      : start_(static_cast<char *>(mmap(nullptr, kRegionBytes, protection,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    TORCH_CHECK(start_ != MAP_FAILED, "no address space for the device");
  }

  char *allocate(size_t bytes) {
    size_t offset = used_.fetch_add(bytes / 64 * 64 + 64);
    TORCH_CHECK(offset + bytes < kRegionBytes, "out of memory");
    return start_ + offset;
  }

  size_t offset_of(const void *data) const {
    return reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(start_);
  }
  bool holds(const void *data) const { return offset_of(data) < kRegionBytes; }
  char *at(size_t offset) const { return start_ + offset; }

 private:
  char *start_;
  std::atomic<size_t> used_ = 0;
};

Region device_addresses(PROT_NONE);
Region device_contents(PROT_READ | PROT_WRITE);
Region pinned_memory(PROT_READ | PROT_WRITE);

void *contents_of(void *data) {
  return device_addresses.holds(data) ? device_contents.at(device_addresses.offset_of(data)) : data;
}

struct Allocation {
  void *contents;
  size_t bytes;
  c10::StreamId stream;
  std::vector<c10::StreamId> other_streams;
};

void free_allocation(void *context) {
  std::unique_ptr<Allocation> allocation(static_cast<Allocation *>(context));
  std::vector<Marker> markers{queues.at(allocation->stream).end()};
  for (c10::StreamId stream : allocation->other_streams) markers.push_back(queues.at(stream).end());
  std::thread([markers, contents = allocation->contents, bytes = allocation->bytes] {
    for (const Marker &marker : markers) wait_for(marker);
    std::memset(contents, kGarbage, bytes);
  }).detach();
}

struct DeviceAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    char *data = device_addresses.allocate(bytes);
    std::memset(contents_of(data), kGarbage, bytes);
    auto *allocation = new Allocation{contents_of(data), bytes, current_stream, {}};
    return {data, allocation, free_allocation, device()};
  }

  void copy_data(void *, const void *, size_t) const override {
    TORCH_CHECK(false, "the device has no copy-on-write tensors");
  }
} device_allocator;

struct PinnedAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    return {std::memset(pinned_memory.allocate(bytes), kGarbage, bytes), c10::Device(c10::kCPU)};
  }

  void copy_data(void *to, const void *from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
} pinned_allocator;

// ---- PyTorch's device-neutral interfaces ----

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kType; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Device exchangeDevice(c10::Device) const override { return device(); }
  c10::Device getDevice() const override { return device(); }
  void setDevice(c10::Device) const override {}
  void uncheckedSetDevice(c10::Device) const noexcept override {}

  c10::Stream getStream(c10::Device) const override { return stream_of(current_stream); }
  c10::Stream getDefaultStream(c10::Device) const override { return stream_of(0); }
  c10::Stream getNewStream(c10::Device, int) const override {
    static std::atomic<c10::StreamId> made = 0;
    return stream_of(1 + made++ % static_cast<c10::StreamId>(queues.size() - 1));
  }
  c10::Stream getStreamFromGlobalPool(c10::Device, bool) const override {
    return getNewStream(device(), 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return stream_of(std::exchange(current_stream, stream.id()));
  }
  bool queryStream(const c10::Stream &stream) const override {
    return is_reached(queues.at(stream.id()).end());
  }
  void synchronizeStream(const c10::Stream &stream) const override {
    wait_for(queues.at(stream.id()).end());
  }
  void synchronizeDevice(c10::DeviceIndex) const override {
    for (Queue &queue : queues) wait_for(queue.end());
  }

  void record(void **event, const c10::Stream &stream, c10::DeviceIndex,
              c10::EventFlag) const override {
    if (!*event) *event = new Marker;
    *static_cast<Marker *>(*event) = queues.at(stream.id()).end();
  }
  void block(void *event, const c10::Stream &stream) const override {
    queues.at(stream.id()).push([marker = marker_of(event)] { wait_for(marker); });
  }
  bool queryEvent(void *event) const override { return is_reached(marker_of(event)); }
  void synchronizeEvent(void *event) const override { wait_for(marker_of(event)); }
  void destroyEvent(void *event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Marker *>(event);
  }
  static Marker marker_of(void *event) { return event ? *static_cast<Marker *>(event) : Marker(); }

  void recordDataPtrOnStream(const c10::DataPtr &data, const c10::Stream &stream) const override {
    static std::mutex mutex;
    std::lock_guard lock(mutex);
    if (auto *allocation = data.cast_context<Allocation>(free_allocation))
      allocation->other_streams.push_back(stream.id());
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  bool isPinnedPtr(const void *data) const override { return pinned_memory.holds(data); }
  c10::Allocator *getPinnedMemoryAllocator() const override { return &pinned_allocator; }
} hooks;

// ---- Operators ----

// Where a tensor's elements really are. Like a kernel's argument, it keeps no memory alive.
struct Elements {
  explicit Elements(const at::Tensor &tensor)
      : data(contents_of(tensor.data_ptr())),
        sizes(tensor.sizes().vec()),
        strides(tensor.strides().vec()),
        dtype(tensor.scalar_type()) {}

  at::Tensor on_host() const { return at::from_blob(data, sizes, strides, dtype); }

  void *data;
  std::vector<int64_t> sizes, strides;
  at::ScalarType dtype;
};

struct Statistics {
  std::mutex mutex;
  std::vector<int64_t> asynchronous_copies;
} statistics;

at::Tensor copy_from(const at::Tensor &source, const at::Tensor &target, bool non_blocking) {
  Queue &queue = queues.at(current_stream);
  queue.push([from = Elements(source), to = Elements(target)] {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    to.on_host().copy_(from.on_host());
  });
  if (!source.is_cpu() && !target.is_cpu()) return target;
  if (non_blocking && pinned_memory.holds((source.is_cpu() ? source : target).data_ptr())) {
    std::lock_guard lock(statistics.mutex);
    statistics.asynchronous_copies.push_back(static_cast<int64_t>(target.nbytes()));
  } else {
    wait_for(queue.end());
  }
  return target;
}

at::Tensor copy_from_and_resize(const at::Tensor &source, const at::Tensor &target) {
  if (target.sizes() != source.sizes()) target.resize_(source.sizes());
  return copy_from(source, target, false);
}

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

at::Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout>, std::optional<at::Device>, std::optional<bool>,
                 std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &device_allocator, kKeys, c10::dtype_or_default(dtype),
                                   format);
}

at::Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides,
                         std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                         std::optional<at::Device>, std::optional<bool>) {
  return at::detail::empty_strided_generic(sizes, strides, &device_allocator, kKeys,
                                           c10::dtype_or_default(dtype));
}

// It loses the old elements, which PyTorch does not need when it resizes an operator's output.
const at::Tensor &resize(const at::Tensor &tensor, at::IntArrayRef sizes,
                         std::optional<at::MemoryFormat> format) {
  if (tensor.sizes() == sizes) return tensor;
  at::Tensor larger = empty(sizes, tensor.scalar_type(), {}, {}, {}, format);
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(larger.storage());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, larger.strides(), 0);
  return tensor;
}

// Every other operator copies its tensors to the host and back, and so waits for its stream.
void run_on_host(const c10::OperatorHandle &handle, torch::jit::Stack *stack) {
  at::native::cpu_fallback(handle, stack);
}

// Keeps the current stream busy for a time, as a long kernel would.
void occupy_stream(double seconds) {
  queues.at(current_stream).push([seconds] {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  });
}

// The sizes in bytes of the asynchronous copies between host and device since the last call.
std::vector<int64_t> take_asynchronous_copies() {
  std::lock_guard lock(statistics.mutex);
  return std::exchange(statistics.asynchronous_copies, {});
}

}  // namespace

TORCH_LIBRARY(delayed, library) {
  static c10::impl::DeviceGuardImplRegistrar registrar(kType, new Guard);
  c10::SetAllocator(kType, &device_allocator);
  at::RegisterPrivateUse1HooksInterface(&hooks);
  library.def("occupy_stream", occupy_stream);
  library.def("take_asynchronous_copies", take_asynchronous_copies);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("_copy_from", copy_from);
  library.impl("_copy_from_and_resize", copy_from_and_resize);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
}

// Later releases let c10d's operators pass autograd by themselves.
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR == 9
TORCH_LIBRARY_IMPL(_, AutogradPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}
#endif

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
}
