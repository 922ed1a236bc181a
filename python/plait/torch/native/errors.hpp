// The backend's exception, which reaches Python as the class of plait.errors for its status.
#pragma once

// PyTorch's dlpack.h must come first. It is newer than plait's, and they share an include guard.
#include <ATen/dlpack.h>
#include <c10/util/StringUtil.h>
#include <plait/plait.h>

#include <stdexcept>
#include <string>

namespace plait_torch {

class Error : public std::runtime_error {
 public:
  Error(plait_status status, const std::string &message)
      : std::runtime_error(message), status_(status) {}

  plait_status status() const { return status_; }
  // Whether the call itself was wrong, and nothing was sent.
  bool is_refusal() const {
    return status_ == PLAIT_ERR_ARGUMENT || status_ == PLAIT_ERR_UNSUPPORTED;
  }

 private:
  plait_status status_;
};

template <typename... Words>
[[noreturn]] void fail(plait_status status, const Words &...words) {
  throw Error(status, c10::str(words...));
}

template <typename... Words>
[[noreturn]] void refuse(const Words &...words) {
  fail(PLAIT_ERR_ARGUMENT, words...);
}

// For what a function of the library returned.
inline void check(plait_status status) {
  if (status != PLAIT_OK) throw Error(status, plait_last_error());
}

}  // namespace plait_torch
