#include "operation.hpp"

#include <utility>

#include "thread_pool.hpp"

namespace plait_torch {
namespace {

// How long a signal may go unseen during a wait.
constexpr double kSignalPollSeconds = 0.05;

}  // namespace

std::exception_ptr Operation::issue() noexcept {
  try {
    PlainDispatch plain;
    try {
      call_.body(requests_, call_.inputs, call_.outputs);
    } catch (...) {
      if (!c10d::isP2POp(call_.type)) requests_.skip_unless_called();
      throw;
    }
  } catch (...) {
    error_ = std::current_exception();
  }
  call_.body = nullptr;
  std::exception_ptr error = error_;
  std::unique_lock lock(mutex_);
  state_ = kIssued;
  bool watches = in_background_;
  lock.unlock();
  changed_.notify_all();
  if (watches) watch_requests();
  return error;
}

// ---- Waiting ----

bool Operation::claim_finishing() {
  std::lock_guard lock(mutex_);
  if (in_background_ || state_ != kIssued) return false;
  state_ = kFinishing;
  return true;
}

bool Operation::wait_until(State state, Clock::time_point deadline) {
  if (state_ >= state) return true;
  communicator().refuse_in_forked_child();
  WithoutGil no_gil;
  auto wait_for_change = [&](State least) {
    std::unique_lock lock(mutex_);
    // A listener may wait for its own operation.
    if (finisher_ == std::this_thread::get_id()) return true;
    return changed_.wait_until(lock, deadline, [&] { return state_ >= least; });
  };
  if (state_ == kQueued && !wait_for_change(kIssued)) return false;
  if (state == kIssued) return true;
  if (state_ == kIssued) {
    if (!requests_.wait_until(deadline)) return false;
    if (claim_finishing()) finish();
  }
  return state_ >= state || wait_for_change(state);
}

bool Operation::wait_interruptibly(State state, double seconds) {
  using Seconds = std::chrono::duration<double>;
  if (state_ >= state) return true;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start;; now = Clock::now()) {
    double left = seconds - Seconds(now - start).count();
    Seconds slice(std::min(left, kSignalPollSeconds));
    if (wait_until(state, now + std::chrono::duration_cast<Clock::duration>(slice))) return true;
    if (left <= kSignalPollSeconds) return false;
    run_signal_handlers();
  }
}

void Operation::throw_if_failed() const {
  if (error_) std::rethrow_exception(error_);
}

// ---- Finishing ----

void Operation::go_to_background() {
  {
    std::lock_guard lock(mutex_);
    if (std::exchange(in_background_, true) || state_ != kIssued) return;
  }
  watch_requests();
}

// The pool's task takes the reference with it, so the library's thread never frees a tensor.
void Operation::watch_requests() {
  requests_.on_end([self = shared_from_this()]() mutable {
    ThreadPool::get().post([self = std::move(self)] { self->finish(); });
  });
}

void Operation::add_listener(std::function<void()> listener) {
  std::unique_lock lock(mutex_);
  if (state_ < kSettled) {
    listeners_.push_back(std::move(listener));
    lock.unlock();
    go_to_background();
  } else {
    lock.unlock();
    listener();
  }
}

void Operation::finish() noexcept {
  try {
    if (!error_) requests_.finish();
  } catch (const Error &error) {
    // For the library, a message that does not fit is a wrong argument of the receive's.
    bool is_too_long = c10d::isP2POp(call_.type) && error.status() == PLAIT_ERR_ARGUMENT;
    error_ = is_too_long ? std::make_exception_ptr(Error(PLAIT_ERR_MISMATCH, error.what()))
                         : std::current_exception();
  } catch (...) {
    error_ = std::current_exception();
  }
  if (on_settling_) std::exchange(on_settling_, nullptr)();

  std::unique_lock lock(mutex_);
  std::vector<std::function<void()>> listeners = std::move(listeners_);
  state_ = listeners.empty() ? kEnded : kSettled;
  finisher_ = std::this_thread::get_id();
  lock.unlock();
  changed_.notify_all();
  requests_.release_tensors();
  if (listeners.empty()) return;

  for (std::function<void()> &listener : listeners) std::exchange(listener, nullptr)();
  lock.lock();
  state_ = kEnded;
  lock.unlock();
  changed_.notify_all();
}

}  // namespace plait_torch
