// The library's requests for one of PyTorch's operations, and the local steps that follow them.
//
// One thread starts them. After that, any threads may wait at once, and one of them finishes.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "communicator.hpp"
#include "tensors.hpp"

namespace plait_torch {

using Clock = std::chrono::steady_clock;

class Requests {
 public:
  // `timeout` is in seconds, and 0 stands for the communicator's.
  Requests(std::shared_ptr<Communicator> comm, double timeout)
      : comm_(std::move(comm)), timeout_(timeout) {}
  Requests(const Requests &) = delete;
  Requests &operator=(const Requests &) = delete;
  ~Requests();

  Communicator &communicator() const { return *comm_; }

  // ---- Starting ----

  // Calls a function of the library with the communicator, these arguments and a request. A tensor
  // is passed as a DLTensor, or as NULL if it is undefined, and its memory is kept alive.
  template <typename Function, typename... Arguments>
  void start(Function function, const Arguments &...arguments) {
    plait_request *request = nullptr;
    slots_.reserve(slots_.size() + 1);
    has_called_ = true;
    check(comm_->use([&](plait_comm *comm) {
      if (timeout_ > 0) plait_set_next_timeout(timeout_);
      return function(comm, convert(arguments)..., &request);
    }));
    slots_.push_back({this, request});
  }
  void keep_alive(const Tensor &tensor) { storages_.push_back(tensor.storage()); }
  // Steps run in order when the requests have succeeded.
  void then(std::function<void()> step) { steps_.push_back(std::move(step)); }
  // For a collective that was refused before it reached the library. It still uses up its number,
  // so that the other ranks do not match their call with this rank's next.
  void skip_unless_called();

  // The starting thread may wait for the requests before a mark, and run the steps before it.
  struct Mark {
    size_t requests = 0, steps = 0;
  };
  Mark mark() const { return {slots_.size(), steps_.size()}; }
  void complete_until(Mark end);

  // ---- Ending ----

  // Makes progress. False if the deadline passes first.
  bool wait_until(Clock::time_point deadline) const;
  // Calls the function once all have ended, here or on a thread of the library's.
  void on_end(std::function<void()> function);
  // Once all have ended: throws the first failure, or runs the steps.
  void finish();
  // Drops the steps and the tensors, which may take the GIL.
  void release_tensors();

  plait_message_info received{sizeof(plait_message_info), -1, {}, 0};

 private:
  struct Slot {
    Requests *owner;
    plait_request *request;  // NULL once complete_until has passed it
    plait_status status = PLAIT_OK;
    std::string message{};
  };

  struct TensorArgument {
    operator const DLTensor *() const { return is_defined ? &described : nullptr; }
    bool is_defined;
    DLTensor described;
  };
  TensorArgument convert(const Tensor &tensor) {
    if (!tensor.defined()) return {};
    keep_alive(tensor);
    return {true, describe(tensor)};
  }
  template <typename Other>
  static const Other &convert(const Other &other) {
    return other;
  }

  static void record_end(plait_status status, const char *message, void *slot);
  void count_end();

  const std::shared_ptr<Communicator> comm_;
  const double timeout_;
  bool has_called_ = false, is_watched_ = false;
  c10::SmallVector<Slot, 2> slots_;
  c10::SmallVector<c10::Storage, 4> storages_;
  std::vector<std::function<void()>> steps_;
  Mark completed_;
  std::atomic<size_t> unended_ = 0;
  std::function<void()> on_end_;
};

}  // namespace plait_torch
