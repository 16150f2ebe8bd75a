#include "compiler/compile.h"

#include <array>
#include <set>

#include "base/arithmetic.h"
#include "base/result.h"
#include "compiler/assemble.h"
#include "compiler/attention.h"
#include "compiler/budget.h"
#include "compiler/lower/lower.h"
#include "compiler/memory.h"
#include "compiler/passes/passes.h"

namespace tosavk::compiler {
namespace {

// Windows make views far larger than any tensor. This leaves the passes room to multiply sizes.
Result<> CheckCounts(const Program& program, const ProgramLimits& limits) {
  const uint64_t most = std::min(limits.max_work, uint64_t{1} << 50);
  for (const Node& node : program.nodes) {
    TRY(Within(node.count, most, "estimated operations"));
  }
  return {};
}

// Products are slow to plan, so those that alone pass a limit are refused before any is tiled.
Result<> CheckProducts(const Program& program, const ProgramLimits& limits) {
  uint64_t work = 0;
  std::set<std::array<int64_t, 4>> shapes;
  for (const Node& node : program.nodes) {
    if (node.kind != Kind::kContract) continue;
    const Contraction& c = node.contraction;
    work = SaturatingAdd<uint64_t>(work, Product({node.count, c.k, 2}));
    shapes.insert({c.batch, c.m, c.n, c.k});
  }
  TRY(Within(work, limits.max_work, "estimated operations"));
  return Within(shapes.size(), limits.max_kernels, "kernels");
}

}  // namespace

Result<Plan> Compile(const tosa::Graph& graph, const DeviceCaps& caps, const Options& options) {
  Program program = TRY(Lower(graph, options.limits));
  TRY(CheckCounts(program, options.limits));
  TRY(CheckProducts(program, options.limits));
  if (options.fusion) {
    // Before a product is tiled, while its operands are still as the graph gave them.
    for (Pass* pass : {MergeReductions, HoistScales, AlignRows})
      program = TRY(pass(std::move(program), caps, options));
  }
  // Matrix-vector products become reductions, which may then need splitting.
  for (Pass* pass : {ShapeContractions, SplitReductions, StageSlots})
    program = TRY(pass(std::move(program), caps, options));

  std::vector<Group> groups = TRY(FormGroups(program, options.fusion, options.limits));
  if (options.fusion) groups = MergeAttention(program, std::move(groups), caps);
  if (options.ir) *options.ir = Print(program) + Print(groups);
  TRY(Within(groups.size(), options.limits.max_dispatches, "dispatches"));
  const std::vector<Step> steps = Schedule(program, std::move(groups));

  Plan plan;
  const std::vector<Range> ranges = TRY(PlaceTensors(program, steps, caps, options, plan));
  TRY(Assemble(program, steps, ranges, caps, options, plan));
  return plan;
}

}  // namespace tosavk::compiler
