// A call on its way: queued, issued to the library, finishing its local steps, settled, and ended.
//
// A thread that waits for an operation also finishes it, which takes no other thread. Once an
// operation is in the background, a thread of the pool finishes it instead, and keeps it alive
// until then. An operation that has not settled must have an owner that waits, or be in the
// background.
#pragma once

#include <condition_variable>
#include <exception>
#include <thread>

#include "call.hpp"

namespace plait_torch {

class Operation : public std::enable_shared_from_this<Operation> {
 public:
  enum State {
    kQueued,
    kIssued,
    kFinishing,
    kSettled,  // the outputs and the error are final
    kEnded     // the listeners have returned too
  };

  Operation(std::shared_ptr<Communicator> comm, Call &&call, double timeout)
      : call_(std::move(call)), requests_(std::move(comm), timeout) {}

  const Call &call() const { return call_; }
  Communicator &communicator() const { return requests_.communicator(); }
  bool has_reached(State state) const { return state_ >= state; }
  // Before it is issued. The function is called when it settles, on whichever thread that is.
  void on_settling(std::function<void()> function) { on_settling_ = std::move(function); }

  // Runs the call's body. What that throws becomes the operation's error, and is also returned.
  std::exception_ptr issue() noexcept;

  // False if the deadline passes before the operation reaches the state.
  bool wait_until(State state, Clock::time_point deadline);
  // The same, for a time that may be infinite. It runs Python's signal handlers meanwhile, and
  // throws what they raise. They may start other operations, and wait for any.
  bool wait_interruptibly(State state, double seconds);

  void go_to_background();
  // The listener is called once the operation has settled: here if it has, and else on the pool.
  void add_listener(std::function<void()> listener);

  // These are for an operation that has settled.
  std::exception_ptr error() const { return error_; }
  void throw_if_failed() const;
  int32_t source() const { return requests_.received.source; }

 private:
  void watch_requests();
  bool claim_finishing();
  void finish() noexcept;

  Call call_;
  Requests requests_;
  std::exception_ptr error_;
  std::function<void()> on_settling_;

  std::mutex mutex_;  // guards the rest, though the state may be read without it
  std::condition_variable changed_;
  std::atomic<State> state_ = kQueued;
  bool in_background_ = false;
  std::vector<std::function<void()>> listeners_;
  std::thread::id finisher_;
};

}  // namespace plait_torch
