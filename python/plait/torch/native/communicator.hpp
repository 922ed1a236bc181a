// A plait_comm that Python owns, and may close at any time. Reconfiguring puts another in its
// place.
#pragma once

#include <atomic>
#include <mutex>

#include "errors.hpp"
#include "interpreter.hpp"

namespace plait_torch {

class Communicator {
 public:
  explicit Communicator(double timeout) : timeout_(timeout) {}

  // No operation that was meant for an earlier plait_comm may still be waiting to be issued.
  void attach(plait_comm *comm) {
    std::lock_guard lock(mutex_);
    comm_ = comm;
    was_attached_ = true;
    had_interrupted_wait_ = false;
  }

  // Calls function(plait_comm *), which must not wait. Throws if the communicator is closed.
  template <typename Function>
  auto use(Function &&function) {
    refuse_in_forked_child();
    std::lock_guard lock(mutex_);
    if (!was_attached_)
      refuse("this process group has enable_reconfigure, so reconfigure it before you use it");
    if (!comm_) refuse("this communicator is closed, as its process group was destroyed");
    return function(comm_);
  }

  // Python calls this before it destroys the plait_comm.
  void release() {
    if (is_inherited()) return;
    std::lock_guard lock(mutex_);
    comm_ = nullptr;
  }

  void abort() {
    std::lock_guard lock(mutex_);
    if (comm_) plait_comm_abort(comm_);
  }

  double timeout() const { return timeout_; }
  void set_timeout(double seconds) {
    refuse_in_forked_child();
    std::lock_guard lock(mutex_);
    if (comm_) check(plait_comm_set_timeout(comm_, seconds));
    timeout_ = seconds;
  }

  void note_interrupted_wait() { had_interrupted_wait_ = true; }
  bool had_interrupted_wait() const { return had_interrupted_wait_; }

  // In a forked child the threads are gone, and any mutex may be locked for ever.
  bool is_inherited() const { return generation_ != fork_generation(); }
  void refuse_in_forked_child() const {
    if (is_inherited())
      refuse("this process group belongs to the parent process; a forked child cannot use it");
  }

 private:
  std::mutex mutex_;
  plait_comm *comm_ = nullptr;
  bool was_attached_ = false;
  std::atomic<double> timeout_;
  std::atomic<bool> had_interrupted_wait_ = false;
  const unsigned generation_ = fork_generation();
};

}  // namespace plait_torch
