// From a group of nodes to GLSL.
#pragma once

#include "compiler/device_caps.h"
#include "compiler/fusion.h"
#include "compiler/plan.h"

namespace tosavk::compiler {

struct EmitContext {
  const Program& program;
  const std::vector<Range>& ranges;  // By TensorId.
  const std::vector<Buffer>& buffers;
  const DeviceCaps& caps;
  bool poison;
};

struct Launch {
  Kernel kernel;
  std::vector<Argument> arguments;
  uint64_t groups = 0;
  uint64_t work = 0;
  std::string detail;  // Sizes and tiling, for the label.
};

// One launch, or two for a scatter.
Result<std::vector<Launch>> Emit(const EmitContext& context, const Group& group);

}  // namespace tosavk::compiler
