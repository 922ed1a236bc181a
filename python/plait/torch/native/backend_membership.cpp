// Groups of other ranks: split, merge, shrink and reconfigure. Only the new group's members make
// these calls, so each creates its communicator through a store, and needs nothing of the old one.
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <algorithm>

#include "backend.hpp"

namespace plait_torch {
namespace {

void check_rank_in_group(int64_t rank, int size) {
  if (rank < 0 || rank >= size) refuse("there is no rank ", rank, " in this group of ", size);
}

}  // namespace

c10::intrusive_ptr<c10d::Backend> Backend::split(const StorePtr &store,
                                                 const std::vector<int> &ranks,
                                                 const OptionsPtr &options) {
  for (int rank : ranks) check_rank_in_group(rank, size_);
  auto own = std::find(ranks.begin(), ranks.end(), rank_);
  if (own == ranks.end()) return nullptr;
  auto part =
      merge(store, options, static_cast<int>(own - ranks.begin()), static_cast<int>(ranks.size()));
  const std::vector<uint64_t> &global_ranks = options_->global_ranks_in_group;
  for (int rank : ranks)
    part->getBackendOptions()->global_ranks_in_group.push_back(
        global_ranks.empty() ? rank : global_ranks.at(rank));
  return part;
}

c10::intrusive_ptr<c10d::Backend> Backend::merge(const StorePtr &store, const OptionsPtr &options,
                                                 const int &rank, const int &size) {
  comm_->refuse_in_forked_child();
  auto made = c10::make_intrusive<Backend>(store, rank, size, options->timeout, options_->backend,
                                           interface_);
  made->options_->group_name = options->group_name;
  return made;
}

#if PLAIT_PYTORCH_VERSION >= 210
// plait_comm_shrink would wait the whole timeout for an excluded rank that is alive.
c10::intrusive_ptr<c10d::Backend> Backend::shrink(const std::vector<int64_t> &excluded, int flags,
                                                  const OptionsPtr &options) {
  constexpr int kShrinkAbort = 1;  // SHRINK_ABORT, which PyTorch defines only in Python
  comm_->refuse_in_forked_child();
  for (int64_t rank : excluded) check_rank_in_group(rank, size_);
  std::vector<int> remaining;
  for (int rank = 0; rank < size_; rank++)
    if (!std::count(excluded.begin(), excluded.end(), rank)) remaining.push_back(rank);
  if (!std::count(remaining.begin(), remaining.end(), rank_))
    refuse("rank ", rank_, " is excluded, so it must not shrink the group");
  StorePtr store = [&] {
    pybind11::gil_scoped_acquire gil;
    return connection_.attr("store_for_shrink")(remaining).cast<StorePtr>();
  }();
  if (flags & kShrinkAbort) comm_->abort();
  return split(store, remaining, options ? options : options_);
}
#endif

#ifdef C10D_BACKEND_HAS_RECONFIGURE
c10d::ReconfigureHandle Backend::get_reconfigure_handle() const {
  pybind11::gil_scoped_acquire gil;
  return connection_.attr("handle").cast<std::string>();
}

// It connects first. So a failure changes nothing, and the abort cannot reach a member that is
// still in its last blocking call.
Backend::WorkPtr Backend::reconfigure(const c10d::ReconfigureOptions &options) {
  comm_->refuse_in_forked_child();
  pybind11::gil_scoped_acquire gil;
  pybind11::object comm = connection_.attr("connect_handles")(
      options.uuid, options.handles, options.timeout ? to_seconds(*options.timeout) : 0.0,
      comm_->timeout());
  comm_->abort();
  drain_queues();
  close("close");
  attach(connection_, comm);
  rank_ = comm.attr("rank").cast<int>();
  size_ = comm.attr("size").cast<int>();
  options_->global_ranks_in_group.clear();
  sequence_number_ = 0;  // as on a rank that is new
  auto done = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
  done->markCompleted(Tensors());
  return c10d::Work::create_from_future(done);
}
#endif

}  // namespace plait_torch
