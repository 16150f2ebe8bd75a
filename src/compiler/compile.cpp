#include "compiler/compile.h"

#include <algorithm>

#include "compiler/configure/configure.h"
#include "compiler/emit/assemble.h"
#include "compiler/failure.h"
#include "compiler/group/rounding.h"
#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "compiler/legalize/legalize.h"
#include "compiler/lower/lower.h"
#include "compiler/place/memory.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/symbolic_plan.h"
#include "compiler/weights/packing.h"
#include "compiler/weights/weights.h"
#include "tosa/graph.h"

namespace tosavk::compiler {
namespace {

// Each gives up some speed, to stay within a limit that the one before it passed.
enum class Effort : uint8_t {
  kFull,
  kFrugal,  // No weight is packed or merged, which takes memory at load, and attention is three kernels.
  kUnfused,
};

// These leave a kernel room in its push constants for symbolic sizes: for the usual few, and for many.
constexpr size_t kMaxSymbolicTensors = 10, kMaxTensorsBesideManySizes = 5;

bool HasCountedLoop(const Program& program) {
  return std::ranges::contains(program.mutable_buffers, MutableBuffer::Role::kCountedLoop,
                               &MutableBuffer::role);
}

// One attempt at a plan.
class Pipeline {
 public:
  Pipeline(const DeviceCaps& caps, const Options& options, CostModel& costs, Effort effort,
           size_t max_tensors)
      : caps_(caps),
        options_(options),
        is_full_(effort == Effort::kFull),
        passes_{caps, options.limits, effort != Effort::kUnfused, costs},
        grouping_{costs, options.limits, passes_.fusion, max_tensors, /*may_split=*/true} {}

  // `env` is null unless sizes may be symbolic.
  Result<Plan> Run(Program lowered, const std::shared_ptr<ShapeEnv>& env) && {
    program_ = std::move(lowered);
    TRY(Finished("lower"));
    // A kernel may also need the status word, the flag of its predicate, and its loop's iteration.
    const auto is_predicated = [&](const Node& node) { return program_.FlagOf(node.predicate) != kNoBuffer; };
    const size_t others = (program_.status != kNoBuffer) +
                          std::ranges::any_of(program_.nodes, is_predicated) + HasCountedLoop(program_);
    grouping_.max_tensors = std::min(grouping_.max_tensors, kMaxArguments - others);
    if (passes_.fusion) {
      for (Pass* pass : {UpdateInPlace, DoubleBuffer}) program_ = TRY(pass(std::move(program_), passes_));
    }
    // While the operands of products are still as the graph gave them.
    if (is_full_) {
      TRY(Apply("rewrite", {ChainReductions, RaiseViews, HoistScales, FuseAttention, AlignRows, BatchConcats,
                            MergeSiblings, Coarsen, StackProducts, StoreGathered}));
    } else if (passes_.fusion) {
      TRY(Apply("rewrite", {ChainReductions, HoistScales, AlignRows, StackProducts}));
    }
    TRY(Apply("weights", {StoreWeights}));
    if (is_full_ && env) MarkPackable(program_, /*has_one_order=*/true);
    // A product with a vector becomes a reduction, which may then be too long.
    TRY(Apply("legalize", {OrientProducts, LimitLengths, CopySlots}));
    if (is_full_) {
      for (Pass* pass : {SplitGates, HoistVectorScales}) program_ = TRY(pass(std::move(program_), passes_));
    }
    program_ = TRY(ProtectState(std::move(program_), passes_));
    if (is_full_) MarkPackable(program_, /*has_one_order=*/env != nullptr);

    TRY(Group("group"));
    if (Configure(program_, grouping_, caps_, options_.choose, groups_)) {
      program_ = TRY(CarryOut(std::move(program_), groups_, passes_));
      grouping_.may_split = false;
      TRY(Group("regroup"));
      Configure(program_, grouping_, caps_, options_.choose, groups_);
    }
    // Only now is it known what is stored.
    MarkRounding(program_, groups_);
    TRY(Finished("configure", /*configured=*/true));

    // With descriptors, a kernel could not reach so many buffers.
    const SharedWeights shared =
        options_.holds_weight && caps_.addresses
            ? ShareWeights(program_, options_.holds_weight, options_.constants, groups_)
            : SharedWeights();
    Plan plan{.failures = program_.failures};
    const std::vector<Step> steps = Schedule(program_, std::move(groups_));
    // Each stage may add expressions.
    const auto values = [&] { return env ? env->Values() : SizeValues(); };
    std::vector<Tensor> tensors = FindLifetimes(program_, steps);
    std::vector<Range> ranges =
        TRY(PlaceTensors(program_, steps, tensors, shared, values(), caps_, options_, plan));
    if (options_.dump) options_.dump("place", Print(program_, steps, ranges));
    if (env) env->SetCause("the bounds of indices");
    std::vector<Command> commands = TRY(WriteCommands(program_, steps, ranges, caps_, options_, plan));
    TRY(Assemble(commands, ranges, values(), caps_, options_, plan));
    if (env) {
      plan.symbolic = std::make_shared<const SymbolicPlan>(env, caps_, options_, plan, std::move(tensors),
                                                           std::move(ranges), std::move(commands));
      // The first shape of a class must fail just where it would as a later one.
      TRY(Evaluate(*plan.symbolic, values()));
    }
    if (options_.admit) TRY(options_.admit(plan));
    return plan;
  }

 private:
  Result<> Apply(std::string_view stage, std::initializer_list<Pass*> passes) {
    for (Pass* pass : passes) {
      program_ = TRY(pass(std::move(program_), passes_));
      TRY(Check(stage));
    }
    Dump(stage, false);
    return {};
  }

  Result<> Group(std::string_view stage) {
    groups_ = TRY(FormGroups(program_, grouping_));
    return Finished(stage);
  }

  Result<> Finished(std::string_view stage, bool configured = false) const {
    Dump(stage, configured);
    return Check(stage);
  }

  void Dump(std::string_view stage, bool configured) const {
    if (options_.dump) options_.dump(stage, Print(program_) + Print(groups_, configured));
  }

  Result<> Check(std::string_view stage) const {
    Result<> verified = options_.verify ? Verify(program_) : Result<>();
    if (verified && options_.verify && !groups_.empty()) verified = Verify(program_, groups_);
    if (!verified) verified.error().message += Format(", in the {} stage", stage);
    return verified;
  }

  const DeviceCaps& caps_;
  const Options& options_;
  const bool is_full_;
  const PassContext passes_;
  FusionContext grouping_;
  Program program_;
  std::vector<compiler::Group> groups_;
};

// It has no fallback for a limit, since what that gave up would depend on the shape that came first. How many
// sizes a kernel needs is the same for the whole class.
Result<Plan> CompileClass(const tosa::Graph& graph, const DeviceCaps& caps, Options options) {
  // The proof of each access adds the guards that it needs.
  options.verify = true;
  ShapeEnv& env = *graph.env;
  CostModel costs(caps);
  size_t max_tensors = kMaxSymbolicTensors;
  const auto attempt = [&]() -> Result<Plan> {
    env.SetCause("the compiler");
    return Pipeline(caps, options, costs, options.fusion ? Effort::kFull : Effort::kUnfused, max_tensors)
        .Run(TRY(Lower(graph, options.limits, /*counts_loops=*/true)), graph.env);
  };
  env.Unify();
  Result<Plan> plan = attempt();
  // Sizes that turned out to be equal, or pinned, give a better plan once all stages know it.
  const auto needs_room = [&] {
    return !plan && plan.error().message.ends_with(kSizesDoNotFit) &&
           std::exchange(max_tensors, kMaxTensorsBesideManySizes) != kMaxTensorsBesideManySizes;
  };
  while (env.Unify() || needs_room()) plan = attempt();
  return plan;
}

}  // namespace

bool VerifiesByDefault() {
#ifdef TOSAVK_VERIFY
  return true;
#else
  return false;
#endif
}

Result<Plan> Compile(const tosa::Graph& graph, const DeviceCaps& caps, const Options& options) {
  if (graph.env) return CompileClass(graph, caps, options);
  CostModel costs(caps);
  bool counts_loops = true;
  const auto attempt = [&](Effort effort, size_t max_tensors) -> Result<Plan> {
    Program program = TRY(Lower(graph, options.limits, counts_loops));
    counts_loops = HasCountedLoop(program);
    return Pipeline(caps, options, costs, effort, max_tensors).Run(std::move(program), /*env=*/nullptr);
  };
  const Effort wanted = options.fusion ? Effort::kFull : Effort::kUnfused;
  Result<Plan> best = attempt(wanted, kMaxTensors);
  // Each iteration of a counted loop counts towards the limit of dispatches. Any other loop's body counts
  // once.
  if (!best && best.error().code == ErrorCode::kResourceLimit && std::exchange(counts_loops, false))
    best = attempt(wanted, kMaxTensors);
  if (best || !options.fusion || best.error().code != ErrorCode::kResourceLimit) return best;

  // Whether a fused program keeps to every limit is known only once it is placed and written. Tensors so
  // large that each has a buffer to itself need a descriptor each.
  Result<Plan> plan =
      attempt(Effort::kFrugal,
              caps.addresses ? kMaxTensors : std::min<size_t>(caps.max_storage_buffers, kMaxTensors));
  const bool fuses_less = plan.has_value();
  if (!fuses_less) plan = attempt(Effort::kUnfused, kMaxTensors);
  if (!plan) return plan.error().code == ErrorCode::kResourceLimit ? best : plan;
  plan->fallback = Format("{}: {}", fuses_less ? "fewer operators are fused" : "operators are not fused",
                          best.error().message);
  return plan;
}

}  // namespace tosavk::compiler
