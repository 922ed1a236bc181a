#include "requests.hpp"

#include <utility>

namespace plait_torch {

Requests::~Requests() {
  for (const Slot &slot : slots_) plait_request_release(slot.request);
}

void Requests::skip_unless_called() {
  if (has_called_) return;
  comm_->use([](plait_comm *comm) { plait_allreduce(comm, nullptr, nullptr, nullptr, nullptr); });
}

void Requests::complete_until(Mark end) {
  while (completed_.requests < end.requests)
    check(plait_wait(std::exchange(slots_[completed_.requests++].request, nullptr)));
  while (completed_.steps < end.steps) steps_[completed_.steps++]();
}

bool Requests::wait_until(Clock::time_point deadline) const {
  for (const Slot &slot : slots_) {
    double seconds = std::chrono::duration<double>(deadline - Clock::now()).count();
    if (slot.request && !plait_wait_for(slot.request, std::max(seconds, 0.0))) return false;
  }
  return true;
}

void Requests::record_end(plait_status status, const char *message, void *user) {
  Slot &slot = *static_cast<Slot *>(user);
  slot.status = status;
  if (message) slot.message = message;
  slot.owner->count_end();
}

// The function may lead to this object's end, so it runs last, and from the stack.
void Requests::count_end() {
  if (--unended_ == 0 && on_end_) std::exchange(on_end_, nullptr)();
}

void Requests::on_end(std::function<void()> function) {
  is_watched_ = true;
  on_end_ = std::move(function);
  unended_ = 1 + slots_.size() - completed_.requests;
  for (Slot &slot : slots_)
    if (slot.request) plait_request_on_completion(slot.request, record_end, &slot);
  count_end();
}

void Requests::finish() {
  // plait_wait would free a request that another thread may still be waiting for. A callback gives
  // the status too, and is called at once.
  if (!is_watched_) on_end(nullptr);
  for (const Slot &slot : slots_)
    if (slot.status != PLAIT_OK) throw Error(slot.status, slot.message);
  if (completed_.steps == steps_.size()) return;
  PlainDispatch plain;
  complete_until({completed_.requests, steps_.size()});
}

void Requests::release_tensors() {
  steps_.clear();
  storages_.clear();
}

}  // namespace plait_torch
