#include "backend/symbolic_program.h"

#include <algorithm>

#include "backend/loader.h"
#include "backend/model.h"
#include "backend/summary.h"
#include "compiler/failure.h"

namespace tosavk::backend {
namespace {

// The plan check takes an evaluated plan's word for what it borrows.
Result<> CheckBorrowed(const compiler::Plan& plan, const compiler::Plan& lender) {
  const auto agree = [](const compiler::Buffer& a, const compiler::Buffer& b) {
    return a.role == b.role && (a.role != compiler::Buffer::Role::kResident || a.bytes <= b.bytes);
  };
  if (std::ranges::equal(plan.buffers, lender.buffers, agree) &&
      std::ranges::equal(plan.kernels, lender.kernels, {}, &compiler::Kernel::bindings,
                         &compiler::Kernel::bindings))
    return {};
  return compiler::Bug("an evaluated plan lacks the buffers or the kernels of its class");
}

}  // namespace

SymbolicProgram::SymbolicProgram(const tosa::Graph& graph, compiler::DeviceCaps device,
                                 uint64_t resident_bytes)
    : env(graph.env), caps(std::move(device)), max_resident_bytes(resident_bytes) {
  SummarizeClass(*graph.env, dimensions, guards);
  for (const auto* ids : {&graph.blocks[0].inputs, &graph.blocks[0].outputs}) {
    for (const tosa::ValueId id : *ids) slot_shapes.push_back(graph.values[id].shape);
  }
}

Result<LoadedProgram> Loader::Specialize(const LoadedProgram& program, std::span<const int64_t> dimensions,
                                         MemoryBudget& budget, SharedArena& arena) const {
  const SymbolicProgram& symbolic = *program.symbolic;
  const std::optional<SizeValues> values = symbolic.env->Bind(dimensions);
  if (!values) return Fail(ErrorCode::kIncompatible, "the dimensions are outside the program's class");
  const compiler::Plan& compiled = program.executable->plan();
  compiler::Plan plan = TRY(AsUnsupported(Evaluate(*compiled.symbolic, *values)));
  TRY(Check(plan, symbolic.caps));
  TRY(CheckBorrowed(plan, compiled));

  ProgramInfo info = TRY(AsUnsupported(Measure(plan, symbolic.max_resident_bytes)));
  info.model = program.info.model;
  for (size_t slot = 0; auto* tensors : {&info.model.inputs, &info.model.outputs}) {
    for (TensorInfo& tensor : *tensors) {
      tensor = DescribeTensor(std::move(tensor.name), tensor.dtype, (*values)(symbolic.slot_shapes[slot]));
      if (plan.buffers[slot++].bytes > tensor.bytes)
        return compiler::Bug("an evaluated plan takes slot {} for larger than it is", slot - 1);
    }
  }
  info.kernels_from_cache = static_cast<uint32_t>(plan.kernels.size());
  info.fallbacks = program.info.fallbacks;
  info.shared_bytes = info.plan.constant_bytes;

  Charge charge(budget);
  TRY(charge.Set(info.resident_bytes - info.plan.arena_bytes - info.shared_bytes -
                     kKernelAllowance * plan.kernels.size(),
                 "the program"));
  TRY(arena.Reserve(plan, device_, budget));
  return LoadedProgram{.executable = program.executable->Specialize(std::move(plan), MaxInFlight(info.plan)),
                       .info = std::move(info),
                       .charge = std::move(charge),
                       .symbolic = program.symbolic};
}

}  // namespace tosavk::backend
