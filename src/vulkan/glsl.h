// From a kernel's GLSL to SPIR-V, in process. It needs no device.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/plan.h"
#include "tosavk/error.h"

namespace tosavk::vulkan {

// With `validate`, the result has also passed spirv-val. An error holds the compiler's log.
Result<std::vector<uint32_t>> CompileGlsl(const compiler::Kernel& kernel, bool validate);

// Changes whenever the same source might give other SPIR-V.
std::string GlslVersion();

}  // namespace tosavk::vulkan
