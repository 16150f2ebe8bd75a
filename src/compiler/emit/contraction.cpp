// The tiled product. Its skeleton knows only matrices; convolution is a view in the load hooks.
#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "compiler/cost/layout/tile.h"
#include "compiler/cost/workload.h"
#include "compiler/emit/library.h"
#include "compiler/emit/product_hooks.h"
#include "compiler/weights/weights.h"

namespace tosavk::compiler {
namespace {

// The bools without which no result of a batch is used, if the group's outputs come of such a selection.
std::optional<NodeId> ConditionOfBatches(const Program& program, const Group& group) {
  const auto& c = program[group.first].As<Contraction>();
  std::set<NodeId> derived = {group.first};
  std::optional<NodeId> condition;
  const auto is_derived = [&](NodeId id) { return derived.contains(id); };
  const auto is_by_batch = [&](NodeId id) {
    const View* view = group.Computes(id) && !is_derived(id) ? program[id].If<View>() : nullptr;
    return view && Same(view->Count(), program[group.first].count) && !view->axes.empty() &&
           view->axes.back().Repeats() && Divides(c.m * c.n, view->axes.back().size);
  };
  for (const NodeId id : group.nodes) {
    const Node& node = program[id];
    if (std::ranges::none_of(node.operands, is_derived)) continue;
    if (!condition && node.Applies(ScalarOp::kSelect) && is_by_batch(node.operands[0]) &&
        !is_derived(node.operands[2])) {
      condition = node.operands[0];
    } else {
      derived.insert(id);
    }
  }
  return std::ranges::any_of(group.outputs, is_derived) ? std::nullopt : condition;
}

// bool is_used(batch).
void AppendIsUsed(KernelWriter& writer, const Group& group) {
  const auto& c = writer.program()[group.first].As<Contraction>();
  Hook hook = writer.NewHook();
  std::string is_used = "true";
  if (const std::optional<NodeId> condition = ConditionOfBatches(writer.program(), group))
    is_used = hook.Evaluate(*condition, {{hook.Parameter("batch", c.batch) * (c.m * c.n)}})[0].code;
  hook.code.Line(Format("return {};", is_used));
  writer.Append("bool is_used(uint batch)", hook);
}

}  // namespace

Result<Launch> EmitContraction(const EmitContext& context, const Group& group) {
  const Node& node = context.program[group.first];
  const auto& c = node.As<Contraction>();
  const auto& t = std::get<Tiling>(group.config);
  const TileLayout layout = LayOut(Whole(c), t, context.caps);
  // Eight wide results would leave in two stores, each of which fills half of every sector.
  const bool narrow = std::ranges::any_of(
      group.outputs, [&](NodeId id) { return StorageBits(context.program[id].type) < 32; });
  const int64_t store_width = narrow && layout.staged_rows * t.n > 4 * layout.invocations ? 8 : 4;

  const int64_t staged_vectors = layout.staged_rows * t.n / store_width;
  const int64_t stores = CeilDiv<int64_t>(staged_vectors, layout.invocations);
  const uint32_t sum_words = c.result == DType::kInt48 ? 2 : 1;

  KernelWriter writer(context, group);
  writer.launch.kernel.invocations = layout.invocations;
  writer.Define({{"STAGED_ROWS", layout.staged_rows}, {"SUMS_PER_VECTOR", layout.vector_words / sum_words}});
  writer.DefineTested("SUM_WORDS", sum_words);
  writer.DefineTested("FLUSHES", layout.flushes);
  if (t.UsesMatrix()) {
    writer.UseMatrixUnits(t.matrix);
  } else {
    writer.Define("FRAG_M", layout.staged_rows / (t.m / t.warp_m));
    writer.DefineTested("UNPACKS", layout.unpacks);
    if (layout.shared_type == DType::kInt8 && !layout.unpacks) {
      writer.UseInt8Dot();
      writer.Define("PACKED_DOT", 1);
    }
  }

  const Size height = RoundUp(c.m, t.m), width = RoundUp(c.n, t.n), depth = RoundUp(c.k, t.k);
  // An invocation that has no vector left is given the row after the last.
  const ResultTiles results{height + (staged_vectors % layout.invocations == 0 ? 0 : 1), width, stores,
                            store_width, t.m / layout.staged_rows};
  AppendShared(writer,
               {layout.SharedVectors(),
                layout.vector_words,
                layout.vector_size,
                {{"a", layout.a}, {"b", layout.b}, {"staged", layout.staged}}},
               c.result, results);
  const auto workload = std::get<ProductWorkload>(WorkloadOf(context.program, group, false));
  const auto only_widens = [&](const Work& work) {
    return IsFloat(c.operand) && layout.shared_type != c.operand && work.loads <= 1;
  };
  const bool holds_a = only_widens(workload.a),
             holds_b = only_widens(workload.b) || IsRematerialized(context.program, node.operands[1]);
  const auto fetched = [&](uint32_t rows) {
    return CeilDiv(rows * t.k / layout.vector_size, layout.invocations);
  };
  AppendLoad(writer, node,
             {"a", 0, height, depth, t.m, layout.shared_type, layout.vector_size, t.UsesMatrix(),
              holds_a ? fetched(t.m) : 0});
  AppendLoad(writer, node,
             {"b", 1, width, depth, t.n, layout.shared_type, layout.vector_size, t.UsesMatrix(),
              holds_b ? fetched(t.n) : 0});
  writer.DefineTested("HOLDS_A", holds_a);
  writer.DefineTested("HOLDS_B", holds_b);
  AppendIsUsed(writer, group);
  AppendStore(writer, group, results);
  writer.Append(KernelFile(t.UsesMatrix() ? "matrix_tiles.comp" : "register_tiles.comp"));
  writer.Append(KernelFile(t.UsesMatrix() ? "contraction_matrix.comp" : "contraction_registers.comp"));

  DeclareProduct(writer, c, t);
  return std::move(writer).Finish("contraction.comp");
}

}  // namespace tosavk::compiler
