// From a group of nodes to GLSL.
#pragma once

#include "compiler/device_caps.h"
#include "compiler/plan.h"
#include "compiler/schedule.h"

namespace tosavk::compiler {

struct EmitContext {
  const Program& program;
  const std::vector<Range>& ranges;  // By TensorId.
  const std::vector<Buffer>& buffers;
  const DeviceCaps& caps;
  bool poison;

  bool IsSlot(TensorId tensor) const { return buffers[ranges[tensor].buffer].role <= Buffer::Role::kOutput; }
};

struct Launch {
  Kernel kernel;
  std::vector<Argument> arguments;
  std::vector<TensorId> tensors;  // Of each argument.
  uint64_t groups = 0;
  uint64_t work = 0;
  std::string detail;  // Sizes and tiling, for the label.
};

// One launch, or two for a scatter.
Result<std::vector<Launch>> Emit(const EmitContext& context, const Group& group);

}  // namespace tosavk::compiler
