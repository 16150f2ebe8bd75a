// Writes the kernels of scheduled steps, and lists their launches in a form that holds for all sizes.
#pragma once

#include "compiler/compile.h"
#include "compiler/emit/size_arguments.h"
#include "compiler/place/schedule.h"

namespace tosavk::compiler {

// A dispatch without its ranges, its sizes, its grid and its barrier.
struct KernelCall {
  Dispatch dispatch;
  std::vector<TensorId> tensors;  // Of each argument.
  std::vector<SizeArgument> sizes;
  Size groups, work;
  uint32_t level;
};
struct LoopStart {
  std::optional<Size> count;
  std::vector<std::pair<TensorId, TensorId>> swaps;
};
struct LoopEnd {
  TensorId active;
};

struct Command {
  size_t step;  // The place of its step.
  Phase phase;
  std::variant<KernelCall, LoopStart, LoopEnd> action;
};

// Adds the kernels to `plan`, which has its buffers. `ranges` says where each tensor lies in them.
Result<std::vector<Command>> WriteCommands(const Program& program, const std::vector<Step>& steps,
                                           const std::vector<Range>& ranges, const DeviceCaps& caps,
                                           const Options& options, Plan& plan);

}  // namespace tosavk::compiler
