// The barrier in which rank 0 names the ranks that do not come. Programs match the words of gloo's
// errors, so these have the same key phrases.
#include <cmath>

#include "backend.hpp"

namespace plait_torch {
namespace {

Tensors no_bytes() { return {at::detail::empty_cpu({0}, at::kByte)}; }

std::string blame(const std::vector<int32_t> &ranks, bool names_all_ranks) {
  std::string who =
      names_all_ranks ? "Ranks " + c10::Join(", ", ranks) : c10::str("Rank ", ranks.front());
  return who + " failed to pass monitoredBarrier";
}

// A timeout of 0 would mean none.
std::chrono::milliseconds time_until(Clock::time_point deadline) {
  return std::max(std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()),
                  std::chrono::milliseconds(1));
}

}  // namespace

void Backend::await_all_ranks(std::chrono::milliseconds timeout, bool names_all_ranks) {
  Clock::time_point deadline = Clock::now() + timeout;
  std::vector<WorkPtr> arrivals;
  for (int32_t rank = 1; rank < size_; rank++)
    arrivals.push_back(message(receive(no_bytes(), rank, kMonitoredBarrierTag)));
  if (timeout.count() == 0 && size_ > 1) {
    comm_->abort();
    fail(PLAIT_ERR_TIMEOUT, "Rank 0 timed out in monitoredBarrier after 0 ms");
  }
  std::vector<int32_t> late;
  for (int32_t rank = 1; rank < size_; rank++) {
    try {
      arrivals[rank - 1]->wait(time_until(deadline));
    } catch (const Error &error) {
      std::vector<int32_t> failed(size_);
      failed.resize(comm_->use(
          [&](plait_comm *comm) { return plait_comm_failed_ranks(comm, failed.data(), size_); }));
      if (!failed.empty()) fail(error.status(), blame(failed, names_all_ranks), ": ", error.what());
      if (error.status() != PLAIT_ERR_TIMEOUT) throw;
      late.push_back(rank);
    }
  }
  if (late.empty()) return;
  comm_->abort();
  fail(PLAIT_ERR_TIMEOUT, blame(late, names_all_ranks), " in ", timeout.count(), " ms");
}

void Backend::monitoredBarrier(const c10d::BarrierOptions &options, bool names_all_ranks) {
  auto timeout = options.timeout == c10d::kUnsetTimeout ? options_->timeout : options.timeout;
  if (rank_ == 0) {
    await_all_ranks(timeout, names_all_ranks);
    for (int32_t rank = 1; rank < size_; rank++)
      message(plait_torch::send(no_bytes(), rank, kMonitoredBarrierTag))->wait();
    return;
  }
  // Rank 0 may come as late as for any call, and then waits for the others.
  std::chrono::milliseconds patience = timeout + options_->timeout;
  try {
    message(plait_torch::send(no_bytes(), 0, kMonitoredBarrierTag))->wait(patience);
    message(receive(no_bytes(), 0, kMonitoredBarrierTag))->wait(patience);
  } catch (const Error &error) {
    if (error.status() == PLAIT_ERR_TIMEOUT) comm_->abort();
    fail(error.status(), "Rank ", rank_,
         " successfully reached monitoredBarrier, but received errors while waiting for send/recv "
         "from rank 0, whose log names the late ranks: ",
         error.what());
  }
}

}  // namespace plait_torch
