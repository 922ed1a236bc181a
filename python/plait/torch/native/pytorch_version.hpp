#pragma once

#include <torch/version.h>

// 214 for PyTorch 2.14.
#define PLAIT_PYTORCH_VERSION (100 * TORCH_VERSION_MAJOR + TORCH_VERSION_MINOR)
