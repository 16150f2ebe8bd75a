#include "compiler/attention.h"

#include "base/arithmetic.h"
#include "compiler/emit/library.h"
#include "compiler/emit/product_hooks.h"
#include "compiler/emit/row.h"

namespace tosavk::compiler {
namespace {

constexpr int64_t kWidth = 8;

// weigh(batch, row, start, part) turns the row of fp32 scores at `start` of the tile into fp16 weights,
// in place.
void AppendWeigh(KernelWriter& writer, const Group& group, const AttentionLayout& layout) {
  const Program& program = writer.program();
  const Contraction& c = program[group.first].contraction;
  const int64_t padded = layout.keys / kWidth;
  const RowShape shape{.width = kWidth,
                       .vectors = c.n / kWidth,
                       .parts = layout.parts,
                       .steps = CeilDiv(padded, layout.parts),
                       .turns = 1};
  Hook hook = writer.NewHook();
  RowEmitter rows(writer, hook, group.domain, shape,
                  hook.Parameter("batch", c.batch) * c.m + hook.Parameter("row", c.m));

  rows.ForEachVector([&](const Lanes& lanes, const Index& vector) {
    const std::string at =
        hook.code.Let("uint", Format("start + 2u * min({}, {}u)", hook.code.Print(vector), padded - 1));
    Scalars scores;
    for (int64_t i = 0; i < kWidth; ++i) {
      const std::string pack = hook.code.Let("vec4", Format("uintBitsToFloat(tile[{} + {}u])", at, i / 4));
      scores.push_back({program[group.first].type, Format("{}[{}]", pack, i % 4)});
    }
    // Evaluating them now makes the hook remember which lanes they are.
    hook.Bind(group.first, std::move(scores));
    hook.Evaluate(group.first, lanes);
  });
  hook.code.Line(
      "controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, "
      "gl_SemanticsAcquireRelease);");
  for (const std::vector<NodeId>& phase : Phases(program, group)) rows.Reduce(phase);
  rows.ForEachVector([&](const Lanes& lanes, const Index& vector) {
    std::string pack = Pack(hook.code, hook.Evaluate(program[group.second].operands[0], lanes));
    if (!lanes[0].guard.empty()) pack = Format("{} ? {} : uvec4(0u)", lanes[0].guard, pack);
    hook.code.Line(Format("if ({0} < {1}u) tile[start + {0}] = {2};", hook.code.Print(vector), padded, pack));
  });
  writer.Append("void weigh(uint batch, uint row, uint start, uint part)", hook);
}

}  // namespace

Result<Launch> EmitAttention(const EmitContext& context, const Group& group) {
  const Node &scores = context.program[group.first], &result = context.program[group.second];
  const Contraction &first = scores.contraction, &second = result.contraction;
  const AttentionLayout layout = *LayOutAttention(scores, result, context.caps);
  const int64_t height = RoundUp<int64_t>(first.m, layout.rows), keys = RoundUp(layout.keys, layout.chunk);

  KernelWriter writer(context, group);
  writer.UseMatrixUnits(scores.tiling.matrix);
  writer.Define({{"M", first.m},
                 {"ROWS", layout.rows},
                 {"KEYS", layout.keys},
                 {"CHUNK", layout.chunk},
                 {"DEPTH", layout.depth},
                 {"WIDTH", layout.width},
                 {"Q_TRANSPOSED", first.a_transposed},
                 {"K_TRANSPOSED", first.b_transposed},
                 {"V_TRANSPOSED", second.b_transposed},
                 {"SCORE_STRIDE", layout.score_stride},
                 {"SCORE_PACKS", layout.score_packs},
                 {"SHARED_PACKS", layout.shared_packs},
                 {"PACK", kWidth},
                 {"PADDING", 1},
                 {"STORES", 1}});
  writer.DefineTested("PARTS", layout.parts);
  writer.DefineTested("SHUFFLED_PARTS", layout.parts);
  writer.Define("pack_t", "uvec4");
  writer.Append("shared pack_t tile[SHARED_PACKS];\nfloat results[STORES][PACK];\nvoid collect(uint at);\n");

  AppendLoad(writer, scores, {"q", 0, height, layout.depth});
  AppendLoad(writer, scores, {"k", 1, keys, layout.depth});
  AppendLoad(writer, result, {"v", 1, layout.width, keys});
  AppendWeigh(writer, group, layout);
  AppendStore(writer, group, group.second, {height, layout.width, 1, kWidth});
  writer.Append(KernelFile("matrix_tiles.comp"));

  writer.launch.kernel.family = "attention";
  writer.launch.kernel.invocations = layout.subgroups * context.caps.subgroup_size;
  writer.launch.kernel.shared_bytes = layout.shared_packs * 16;
  writer.launch.groups = first.batch * (height / layout.rows);
  writer.launch.work = Product({scores.count, 2 * (first.k + second.n) + std::ssize(group.nodes)});
  writer.launch.detail = Format(" {}x{}x{}x{} rows {} chunk {}", first.batch, first.m, first.n, first.k,
                                layout.rows, layout.chunk);
  return std::move(writer).Finish("attention.comp");
}

}  // namespace tosavk::compiler
