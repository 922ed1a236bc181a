#include "work.hpp"

#include <ATen/record_function.h>

#include <algorithm>
#include <cmath>

namespace plait_torch {
namespace {

// To complete a future in the background takes three threads' wake-ups. A short collective mostly
// ends sooner than those would, so the thread that takes its future first waits for that long.
constexpr size_t kShortBytes = 64 << 10;
constexpr std::chrono::microseconds kShortWait(40);

bool is_short_collective(const Call &call) {
  size_t bytes = 0;
  if (call.blocks || c10d::isP2POp(call.type)) return false;
  for (const Tensor &tensor : call.inputs) bytes += tensor.nbytes();
  return bytes <= kShortBytes;
}

c10::TypePtr type_of_value(const Call &call) {
  c10::TypePtr list = c10::ListType::ofTensors();
  return call.output_lists > 1 ? c10::ListType::create(list) : list;
}

std::vector<c10::Device> accelerators_of(const Tensors &tensors) {
  std::vector<c10::Device> devices;
  for (const Tensor &tensor : tensors)
    if (!tensor.is_cpu() && !std::count(devices.begin(), devices.end(), tensor.device()))
      devices.push_back(tensor.device());
  return devices;
}

void complete_with_outputs(const Operation &operation, c10::ivalue::Future &future) {
  const Call &call = operation.call();
  if (operation.error()) return future.setError(operation.error());
  if (call.output_lists == 1) return future.markCompleted(call.outputs);
  TensorLists lists(call.output_lists);
  for (size_t i = 0; i < call.outputs.size(); i++)
    lists[i * lists.size() / call.outputs.size()].push_back(call.outputs[i]);
  future.markCompleted(lists);
}

void complete_with_outcome(const Operation &operation, c10::ivalue::Future &future) {
  using c10d::WorkResult;
  WorkResult outcome = WorkResult::SUCCESS;
  try {
    operation.throw_if_failed();
  } catch (const Error &error) {
    outcome = error.status() == PLAIT_ERR_TIMEOUT ? WorkResult::TIMEOUT : WorkResult::COMM_ERROR;
  } catch (...) {
    outcome = WorkResult::UNKNOWN;
  }
  future.markCompleted(static_cast<int64_t>(outcome));
}

// The name of the call's event, unless nothing is recording events.
struct ProfilingTitle {
  explicit ProfilingTitle(const Call &call) {
    if (at::hasCallbacks()) text = std::string("plait:") + call.name;
  }
  const char *get() const { return text.empty() ? nullptr : text.c_str(); }

  std::string text;
};

}  // namespace

Work::Work(int rank, uint64_t sequence_number, std::shared_ptr<Operation> operation,
           std::shared_ptr<IssueQueue> queue)
    : c10d::Work(rank, operation->call().type, ProfilingTitle(operation->call()).get(),
                 at::hasCallbacks() ? std::optional(operation->call().inputs) : std::nullopt),
      sequence_number_(sequence_number),
      operation_(std::move(operation)),
      queue_(std::move(queue)) {
  if (is_profiled()) operation_->on_settling(recordFunctionEndCallback_);
}

Work::~Work() {
  if (!operation_->has_reached(Operation::kFinishing) && !operation_->communicator().is_inherited())
    operation_->go_to_background();
}

// A collective has its timeout in the library. A message has none there, since its time counts only
// while somebody waits for it.
bool Work::wait(std::chrono::milliseconds timeout) {
  Communicator &comm = operation_->communicator();
  bool has_own_timeout = timeout > kNoTimeout;
  double seconds = has_own_timeout          ? to_seconds(timeout)
                   : c10d::isP2POp(opType_) ? comm.timeout()
                                            : INFINITY;
  bool has_ended = false;
  try {
    has_ended = operation_->wait_interruptibly(Operation::kEnded, seconds);
  } catch (...) {
    comm.note_interrupted_wait();
    throw;
  }
  if (!has_ended) {
    if (!has_own_timeout) comm.abort();
    const Call &call = operation_->call();
    fail(PLAIT_ERR_TIMEOUT, "rank ", rank_, " timed out after waiting ", seconds, " s for its ",
         call.name, call.peer < 0 ? "" : c10::str(" with rank ", call.peer),
         has_own_timeout ? ", which goes on" : ", and aborted the group");
  }
  operation_->throw_if_failed();
  synchronize();  // which takes the work out of PyTorch's registry of those in flight
  return true;
}

// The futures of a work that has completed have completed too, though their callbacks may still
// run.
bool Work::isCompleted() {
  if (!operation_->wait_until(Operation::kSettled, Clock::now())) return false;
  std::lock_guard lock(mutex_);
  return (!future_ || future_->completed()) && (!future_result_ || future_result_->completed());
}

std::exception_ptr Work::exception() const {
  return operation_->wait_until(Operation::kSettled, Clock::now()) ? operation_->error() : nullptr;
}

int Work::sourceRank() const {
  if (exception() || !operation_->has_reached(Operation::kSettled) || operation_->source() < 0)
    refuse("only a receive that has succeeded has a source rank");
  return operation_->source();
}

Tensors Work::result() {
  wait();
  return operation_->call().outputs;
}

Work::Future Work::keep_future(Future &kept, const Future &made, Completion complete) {
  operation_->communicator().refuse_in_forked_child();
  if (is_short_collective(operation_->call()))
    operation_->wait_until(Operation::kSettled, Clock::now() + kShortWait);
  bool has_settled = operation_->has_reached(Operation::kSettled);
  std::shared_ptr<HookRun> run = has_settled ? nullptr : HookRun::fence(queue_);
  {
    std::lock_guard lock(mutex_);
    if (kept) return kept;
    kept = made;
  }
  operation_->add_listener([operation = operation_.get(), made, complete, run] {
    HookRun::run_callbacks(run, [&] {
      try {
        complete(*operation, *made);
      } catch (...) {  // from a device that has failed
        made->setErrorIfNeeded(std::current_exception());
      }
    });
  });
  return made;
}

Work::Future Work::getFuture() {
  const Call &call = operation_->call();
  auto made =
      c10::make_intrusive<c10::ivalue::Future>(type_of_value(call), accelerators_of(call.outputs));
  return keep_future(future_, made, complete_with_outputs);
}

Work::Future Work::getFutureResult() {
  auto made = c10::make_intrusive<c10::ivalue::Future>(c10::IntType::get());
  return keep_future(future_result_, made, complete_with_outcome);
}

}  // namespace plait_torch
