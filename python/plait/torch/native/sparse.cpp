// Allreduce of sparse tensors: every rank gathers all entries and adds them up, in rank order.
#include <c10/util/hash.h>

#include "arguments.hpp"

namespace plait_torch {
namespace {

// Gives each rank's number of entries, and checks that all have the same kind of tensor.
Counts exchange_lengths(Requests &requests, Group group, const Tensor &local) {
  auto kind = static_cast<int64_t>(c10::get_hash(local.sparse_dim(), local.sizes().vec()));
  Tensor headers = at::empty({group.size, 2}, at::kLong);
  requests.start(plait_allgather, at::tensor(Counts{local._nnz(), kind}), headers);
  requests.complete_until(requests.mark());
  auto rows = headers.accessor<int64_t, 2>();
  Counts lengths;
  for (int rank = 0; rank < group.size; rank++) {
    if (rows[rank][1] != kind)
      fail(PLAIT_ERR_MISMATCH, "rank ", group.rank, " passed a sparse tensor of shape ",
           local.sizes(), " with ", local.sparse_dim(), " sparse dimensions, but rank ", rank,
           " passed another kind");
    lengths.push_back(rows[rank][0]);
  }
  return lengths;
}

Tensor gather_rows(Requests &requests, const Tensor &rows, Counts lengths) {
  Counts shape = rows.sizes().vec();
  shape[0] = c10::sum_integers(lengths);
  for (int64_t &length : lengths) length *= c10::multiply_integers(rows.sizes().slice(1));
  Tensor whole = new_like(rows, shape);
  requests.start(plait_allgatherv, rows, whole, lengths.data());
  return whole;
}

}  // namespace

Call allreduce_sparse(Group group, const Tensors &tensors, const c10d::ReduceOp &op) {
  bool is_mean = op.op_ == c10d::ReduceOp::AVG;
  if (!is_mean && op.op_ != c10d::ReduceOp::SUM)
    fail(PLAIT_ERR_UNSUPPORTED, "sparse tensors take only SUM and AVG");
  for (const Tensor &tensor : tensors)
    if (!tensor.is_sparse() || tensor.is_meta())
      refuse("the tensors must all be sparse, with data");
  auto body = [group, is_mean](Requests &requests, const Tensors &in, const Tensors &out) {
    Tensor local = in[0];
    for (size_t i = 1; i < in.size(); i++) local = local + in[i];
    local = local.coalesce();
    Counts lengths = exchange_lengths(requests, group, local);
    Tensor indices = gather_rows(requests, local._indices().t(), lengths);
    Tensor values = gather_rows(requests, local._values(), lengths);
    requests.then([=] {
      Tensor total =
          at::_sparse_coo_tensor_unsafe(indices.t(), values, local.sizes(), local.options());
      total = total.coalesce();
      if (is_mean)
        total = at::isIntegralType(total.scalar_type(), true) ? total.div(group.size, "trunc")
                                                              : total.div(group.size);
      for (const Tensor &tensor : out) tensor.copy_(total);
    });
  };
  return {"sparse_all_reduce", c10d::OpType::_ALLREDUCE_SPARSE, tensors, tensors, body, true};
}

}  // namespace plait_torch
