#include "compiler/symbolic_plan.h"

#include "base/result.h"
#include "compiler/emit/assemble.h"
#include "compiler/place/memory.h"

namespace tosavk::compiler {

SymbolicPlan::SymbolicPlan(std::shared_ptr<const ShapeEnv> shape_env, const DeviceCaps& device,
                           const Options& given, const Plan& plan, std::vector<Tensor> all_tensors,
                           std::vector<Range> placed, std::vector<Command> all_commands)
    : env(std::move(shape_env)),
      caps(device),
      options{.poison = given.poison, .serialize = given.serialize, .limits = given.limits},
      start{.buffers = plan.buffers,
            .kernels = plan.kernels,
            .failures = plan.failures,
            .guards = plan.guards,
            .is_evaluated = true},
      tensors(std::move(all_tensors)),
      ranges(std::move(placed)),
      commands(std::move(all_commands)) {
  for (Kernel& kernel : start.kernels) std::string().swap(kernel.source);
  std::erase_if(tensors, [](const Tensor& tensor) {
    if (tensor.role == Buffer::Role::kArena) return !tensor.IsUsed() && !tensor.stack;
    return tensor.role != Buffer::Role::kInput && tensor.role != Buffer::Role::kOutput;
  });
  tensors.shrink_to_fit();
  std::erase_if(commands, [](const Command& command) { return command.phase != Phase::kRun; });
}

Result<Plan> Evaluate(const SymbolicPlan& symbolic, const SizeValues& values) {
  Plan plan = symbolic.start;
  std::vector<Range> ranges = symbolic.ranges;
  TRY(PlaceAgain(symbolic.tensors, values, symbolic.caps, symbolic.options, ranges, plan));
  TRY(Assemble(symbolic.commands, ranges, values, symbolic.caps, symbolic.options, plan));
  return plan;
}

}  // namespace tosavk::compiler
