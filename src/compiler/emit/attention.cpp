#include "base/arithmetic.h"
#include "compiler/emit/library.h"
#include "compiler/emit/product_hooks.h"
#include "compiler/emit/row.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {
namespace {

constexpr int64_t kWidth = kAttentionPack;

// weigh(batch, row, part) turns a part of a row of fp32 scores into fp16 weights.
void AppendWeigh(KernelWriter& writer, const Group& group, const AttentionLayout& layout) {
  const Program& program = writer.program();
  const Contraction& c = program[group.first].As<Contraction>();

  const RowLayout shape{.width = kWidth,
                        .vectors = c.n / kWidth,
                        .parts = layout.parts,
                        .steps = layout.keys / kWidth / layout.parts,
                        .turns = 1};
  Hook hook = writer.NewHook();
  RowEmitter rows(writer, hook, group.domain, shape,
                  hook.Parameter("batch", c.batch) * c.m + hook.Parameter("row", c.m));

  rows.ForEachVector([&](const Lanes& lanes, int64_t step) {
    hook.code.Line(Format("score({}u);", step));
    Scalars scores;
    for (int64_t i = 0; i < kWidth; ++i)
      scores.push_back({program[group.first].type, hook.code.Declare("float", Format("results[0][{}]", i))});
    // Evaluating them now makes the hook remember which lanes they are.
    hook.Bind(group.first, std::move(scores));
    hook.Evaluate(group.first, lanes);
  });
  hook.code.Line(
      Format("advance({}u);", CeilDiv(layout.keys, std::get<AttentionConfig>(group.config).chunk)));
  for (const std::vector<NodeId>& round : ReductionRounds(program, group)) rows.Reduce(round);
  rows.ForEachVector([&](const Lanes& lanes, int64_t step) {
    std::string pack = Pack(hook.code, hook.Evaluate(program[group.second].operands[0], lanes));
    if (!lanes[0].guard.empty()) pack = Format("{} ? {} : uvec4(0u)", lanes[0].guard, pack);
    hook.code.Line(Format("attend({}u, {});", step, pack));
  });
  writer.Append(
      "void score(uint step);\nvoid advance(uint chunk);\nvoid attend(uint step, pack_t weights);\n");
  writer.Append("void weigh(uint batch, uint row, uint part)", hook);
}

}  // namespace

Result<Launch> EmitAttention(const EmitContext& context, const Group& group) {
  const Node &scores = context.program[group.first], &result = context.program[group.second];
  const Contraction &first = scores.As<Contraction>(), &second = result.As<Contraction>();
  const auto& config = std::get<AttentionConfig>(group.config);
  const AttentionLayout layout = LayOut(first, second, config, context.caps);
  const int64_t height = RoundUp<int64_t>(first.m, layout.rows), keys = RoundUp(layout.keys, config.chunk);

  KernelWriter writer(context, group);
  writer.launch.kernel.invocations = layout.invocations;
  writer.UseMatrixUnits(config.matrix);
  writer.Define({{"M", first.m},
                 {"KEYS", layout.keys},
                 {"CHUNK", config.chunk},
                 {"DEPTH", layout.depth},
                 {"WIDTH", layout.width},
                 {"ROWS", layout.rows},
                 {"PART_STRIDE", config.matrix.m}});
  writer.DefineTested("PARTS", layout.parts);
  writer.DefineTested("SHUFFLED_PARTS", layout.parts);
  const ResultTiles results{height, layout.width, 1, kWidth, layout.width / layout.span};
  AppendShared(writer,
               {layout.SharedPacks(),
                /*pack_words=*/4,
                kWidth,
                {{"keys", layout.key_tile},
                 {"values", layout.value_tile},
                 {"queries", layout.queries},
                 {"staged", layout.staged}}},
               DType::kFp32, results);

  AppendLoad(writer, scores, {"q", 0, height, layout.depth, layout.rows});
  AppendLoad(writer, scores, {"k", 1, keys, layout.depth, keys});
  AppendLoad(writer, result, {"v", 1, layout.width, keys, layout.width});
  AppendWeigh(writer, group, layout);
  AppendStore(writer, group, group.second, results);
  writer.Append(KernelFile("matrix_tiles.comp"));

  writer.launch.kernel.family = "attention";
  writer.launch.groups = first.batch * (height / layout.rows);
  writer.launch.work = Product({first.batch, height, keys, layout.depth + layout.width, 2});
  writer.launch.detail =
      Format(" {}x{}x{}x{} {}", first.batch, first.m, first.n, first.k, Print(group.config));
  return std::move(writer).Finish("attention.comp");
}

}  // namespace tosavk::compiler
