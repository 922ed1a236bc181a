// A user's C++ program: it adds up the ranks with a reduction of its own.
#include <plait/plait.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <memory>

int main() {
  const DLDataType int32{kDLInt, 32, 1};
  auto add = [](void *x, const void *y, size_t n, void *) -> int32_t {
    auto *left = static_cast<int32_t *>(x);
    std::transform(left, left + n, static_cast<const int32_t *>(y), left, std::plus<int32_t>());
    return 0;
  };
  std::unique_ptr<plait_reduction, decltype(&plait_reduction_destroy)> reduction(
      plait_reduction_create("add"), plait_reduction_destroy);

  plait_comm *comm = nullptr;
  plait_status status = plait_reduction_set(reduction.get(), int32, add, nullptr);
  if (!status) status = plait_comm_create(nullptr, &comm);
  int32_t sum = plait_comm_rank(comm);
  const DLTensor tensor{&sum, {kDLCPU, 0}, 0, int32, nullptr, nullptr, 0};
  if (!status) status = plait_allreduce(comm, &tensor, &tensor, reduction.get(), nullptr);
  if (status)
    std::cout << plait_last_error() << '\n';
  else
    std::cout << "plait " << PLAIT_VERSION << ": " << sum << '\n';
  return plait_comm_destroy(comm) || status;
}
