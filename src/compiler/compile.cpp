#include "compiler/compile.h"

#include <array>
#include <set>

#include "base/arithmetic.h"
#include "base/result.h"
#include "compiler/assemble.h"
#include "compiler/attention.h"
#include "compiler/lower/lower.h"
#include "compiler/memory.h"
#include "compiler/passes/passes.h"

namespace tosavk::compiler {
namespace {

// Windows make views far larger than any tensor. This leaves the passes room to multiply sizes.
Result<> CheckCounts(const Program& program, const ProgramLimits& limits) {
  const uint64_t most = std::min(limits.max_work, uint64_t{1} << 50);
  for (const Node& node : program.nodes) {
    if (static_cast<uint64_t>(node.count) <= most) continue;
    return Fail(ErrorCode::kResourceLimit, "{} needs more than the limit of {} estimated operations",
                node.origin, most);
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
  if (work > limits.max_work) {
    return Fail(ErrorCode::kResourceLimit, "the program needs more than the limit of {} estimated operations",
                limits.max_work);
  }
  if (shapes.size() > limits.max_kernels) {
    return Fail(ErrorCode::kResourceLimit,
                "the program has more shapes of product than the limit of {} kernels", limits.max_kernels);
  }
  return {};
}

}  // namespace

Result<Plan> Compile(const tosa::Graph& graph, const DeviceCaps& caps, const Options& options) {
  Program program = TRY(Lower(graph, options.limits));
  TRY(CheckCounts(program, options.limits));
  TRY(CheckProducts(program, options.limits));
  if (options.fusion) program = AlignRows(HoistScales(MergeReductions(program)));
  // Matrix-vector products become reductions, which may then need splitting.
  program = ShapeContractions(program, caps, options);
  program = SplitReductions(program, caps);
  program = StageSlots(program, caps);

  std::vector<Group> groups = FormGroups(program, options.fusion);
  if (options.fusion) groups = MergeAttention(program, std::move(groups), caps);
  if (options.ir) *options.ir = Print(program) + Print(groups);
  if (groups.size() > options.limits.max_dispatches) {
    return Fail(ErrorCode::kResourceLimit, "the program needs more than the limit of {} dispatches",
                options.limits.max_dispatches);
  }
  const std::vector<Step> steps = Schedule(program, std::move(groups));

  Plan plan;
  const std::vector<Range> ranges = TRY(PlaceTensors(program, steps, caps, options, plan));
  TRY(Assemble(program, steps, ranges, caps, options, plan));
  return plan;
}

}  // namespace tosavk::compiler
