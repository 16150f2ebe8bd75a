// From a configured group to GLSL.
#pragma once

#include "compiler/device_caps.h"
#include "compiler/emit/size_arguments.h"
#include "compiler/place/schedule.h"
#include "compiler/plan.h"

namespace tosavk::compiler {

// A view whose offset is `first + step * i`, where the dispatch passes an i below `count`.
struct MovingSlice {
  NodeId view;
  int64_t first, step, count;
};

struct EmitContext {
  const Program& program;
  const std::vector<Range>& ranges;  // By TensorId.
  const std::vector<Buffer>& buffers;
  const DeviceCaps& caps;
  bool poison, verify;
  std::span<const MovingSlice> slices;  // Of the group at hand, in the order of `Dispatch::offsets`.
  bool iterates = false;                // Whether the iteration of its loop comes next.
  std::span<const NodeId> checks;       // These come next, and then the symbolic sizes...
  size_t room_for_sizes = 0;            // ...in so many places at most.

  bool IsSlot(TensorId tensor) const { return buffers[ranges[tensor].buffer].role <= Buffer::Role::kOutput; }
};

struct Launch {
  Kernel kernel;
  std::vector<Argument> arguments;
  std::vector<TensorId> tensors;  // Of each argument.
  std::vector<SizeArgument> sizes;
  Size groups = 0;
  Size work = 0;
  std::string detail;  // Sizes and config, for the label.
};

// One launch, or two for a scatter that is not in place.
Result<std::vector<Launch>> Emit(const EmitContext& context, const Group& group);

}  // namespace tosavk::compiler
