// Flash attention. The maps between its two products are the hooks score_mod and score_mod_unmasked.
#include "compiler/ir/attention.h"

#include <bit>

#include "base/arithmetic.h"
#include "compiler/cost/layout/attention.h"
#include "compiler/cost/workload.h"
#include "compiler/emit/library.h"
#include "compiler/emit/product_hooks.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {
namespace {

// NAME(batch, rows, chunk, thread_in_row) calls score(), takes the invocation's `scores` through the maps,
// and makes those past the last key -inf. If `is_unmasked`, the chunk is whole and the mask leaves it alone.
void AppendScoreMod(KernelWriter& writer, const Group& group, const AttentionLayout& layout,
                    bool is_unmasked) {
  const Program& program = writer.program();
  const NodeId product = ScoresOf(program, group), last = program[group.first].operands[0];
  const Contraction& c = *program[product].product();
  const auto& config = std::get<AttentionConfig>(group.config);
  const Size chunks = is_unmasked ? c.n / config.chunk : CeilDiv(c.n, config.chunk);
  const int64_t held_keys = Same(chunks, 0) ? 0 : config.chunk / config.threads_per_row, run = layout.run;

  Hook hook = writer.NewHook();
  const Index first = hook.Parameter("chunk", Same(chunks, 0) ? 1 : chunks) * config.chunk +
                      hook.Parameter("thread_in_row", config.threads_per_row) * run;
  Elements elements;
  Scalars scores;
  for (uint32_t i = 0; i < config.held_rows; ++i) {
    const Index row =
        hook.Parameter(hook.code.Let("uint", Format("min(rows[{}], {})", i, hook.code.Print(c.m - 1))), c.m);
    for (int64_t j = 0; j < held_keys; ++j) {
      Element key{first + (j / run * config.threads_per_row * run + j % run)};
      if (!is_unmasked) key = hook.code.Within(key, 0, c.n);
      elements.push_back({(hook.Parameter("batch", c.batch) * c.m + row) * c.n + key.index, key.guard});
      scores.push_back({program[product].type, Format("scores[{}][{}]", i, j)});
    }
  }
  const std::optional<Mask> mask = MaskOf(program, last);
  if (!is_unmasked || !mask) hook.Prefetch(product, elements, program[product].count);
  hook.code.Line("score();");
  hook.Bind(product, std::move(scores));
  if (is_unmasked && mask) hook.Bind(mask->applied, hook.Evaluate(mask->scores, elements));
  const Scalars modified = hook.Evaluate(last, elements);
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    std::string value = ValueOf(hook.code, modified[i]);
    if (!elements[i].guard.empty()) value = Format("{} ? {} : -infinity()", elements[i].guard, value);
    hook.code.Line(Format("scores[{}][{}] = {};", i / held_keys, i % held_keys, value));
  }
  writer.Append(Format("void score_mod{}(uint batch, uint rows[HELD_ROWS], uint chunk, uint thread_in_row)",
                       is_unmasked ? "_unmasked" : ""),
                hook, is_unmasked ? 0 : CeilDiv<int64_t>(LongestOf(chunks), config.splits));
}

// uvec2 limits(batch, band).
void AppendLimits(KernelWriter& writer, const Node& attend) {
  const Contraction& c = *attend.product();
  Hook hook = writer.NewHook();
  if (!HasLimits(attend)) {
    hook.code.Line(
        Format("return uvec2({}, KEYS);", MaskOf(writer.program(), attend.operands[0]) ? "0u" : "KEYS"));
  } else {
    const Size bands = CeilDiv(c.m, kQueriesInBand);
    const Elements band = {{hook.Parameter("batch", c.batch) * bands + hook.Parameter("band", bands)}};
    const std::string unmasked = ValueOf(hook.code, hook.Evaluate(attend.operands[2], band)[0]);
    const std::string seen = ValueOf(hook.code, hook.Evaluate(attend.operands[3], band)[0]);
    hook.code.Line(Format("return uvec2({}, {});", unmasked, seen));
  }
  writer.Append("uvec2 limits(uint batch, uint band)", hook);
}

// float sink(batch, row), if there are any.
void AppendSinks(KernelWriter& writer, const Node& attend) {
  if (!HasSinks(attend)) return;
  const Contraction& c = *attend.product();
  Hook hook = writer.NewHook();
  const Elements query = {{hook.Parameter("batch", c.batch) * c.m + hook.Parameter("row", c.m)}};
  hook.code.Line(Format("return {};", ValueOf(hook.code, hook.Evaluate(attend.operands.back(), query)[0])));
  writer.Append("float sink(uint batch, uint row)", hook);
  writer.Define("SINKS", 1);
}

void AppendRowFunctions(KernelWriter& writer, const AttentionConfig& config, const AttentionLayout& layout) {
  writer.DefineTested("SHUFFLED_THREADS", layout.shuffles ? config.threads_per_row : 1);
  const std::optional<ScoreFragment> fragment = ScoreFragmentOf(config.matrix);
  writer.Define("THREAD_STRIDE", fragment && fragment->transposed ? fragment->queries : 1);
  if (!layout.shuffles) writer.Append("shared uint exchange[INVOCATIONS];\n");
  writer.launch.kernel.shared_bytes = layout.SharedBytes();
  writer.AppendAllReduce("row_max", "float", "max(a, b)", /*commutes=*/true);
  writer.AppendAllReduce("row_sum", "float", "op_add(a, b)", /*commutes=*/true);
}

void AppendMatrixProducts(KernelWriter& writer, const MatrixShape& shape) {
  const ScoreFragment fragment = ScoreFragmentOf(shape).value();
  const bool is_fp16 = shape.operand == DType::kFp16;
  writer.launch.kernel.matrix_attention = true;
  writer.Define("pair_t", is_fp16 ? "f16vec2" : "bf16vec2");
  writer.Define("BITS_OF(pair)", is_fp16 ? "packFloat2x16(pair)" : "pack32(bfloat16BitsToUintEXT(pair))");
  writer.DefineTested("TRADES", fragment.scores != fragment.terms);
  writer.Define({{"TERM_THREADS", fragment.terms.lanes}, {"TERM_RUN", fragment.terms.run}});
  writer.UseLaneOrder(shape, fragment.transposed);
  writer.Append(KernelFile("attention_matrix.comp"));
}

// Weights are not yet divided by their sum, so they are made small enough that no sum of values overflows.
// Those of fp16 values cannot.
std::string Headroom(const Contraction& context) {
  if (context.operand == DType::kFp16) return "1.0";
  return Format("uintBitsToFloat({}u << 23)",
                127 - std::bit_width(static_cast<uint64_t>(LongestOf(context.k))));
}

}  // namespace

Result<Launch> EmitAttention(const EmitContext& context, const Group& group) {
  const Node &attend = context.program[group.first],
             &scores = context.program[ScoresOf(context.program, group)];
  const Contraction &first = *scores.product(), &second = *attend.product();
  const Blanks blanks = attend.As<ir::Attend>().blanks;
  const auto& config = std::get<AttentionConfig>(group.config);
  const bool matrix = config.UsesMatrix();
  const AttentionLayout layout = LayOut(TypicalScores(first), Typical(second), config, context.caps);
  const Size height = RoundUp(first.m, config.rows), keys = RoundUp(first.n, config.chunk);
  const int64_t depth = int64_t{layout.depth} * config.head_blocks,
                columns = int64_t{layout.width} * config.value_blocks;

  KernelWriter writer(context, group);
  writer.launch.kernel.invocations = layout.invocations;
  if (matrix) {
    writer.UseMatrixUnits(config.matrix);
  } else {
    if (layout.shuffles) writer.UseSubgroups();
    writer.DefineTested("THREADS_PER_ROW", config.threads_per_row);
    writer.Define("K_UNROLL",
                  context.caps.small_kernels || layout.depth / layout.vector_size % 2 != 0 ? 1 : 2);
  }
  writer.Define({{"M", first.m},
                 {"KEYS", first.n},
                 {"DEPTH", layout.depth},
                 {"WIDTH", layout.width},
                 {"VALUE_TILE", layout.value_tile},
                 {"ROWS", config.rows},
                 {"HELD_ROWS", config.held_rows},
                 {"CHUNK", config.chunk},
                 {"SPLITS", config.splits},
                 {"VALUE_BLOCKS", config.value_blocks},
                 {"BAND", kQueriesInBand},
                 {"STATISTICS", kStatistics}});
  writer.DefineTested("HEAD_BLOCKS", config.head_blocks);
  writer.Define("VALUE_BLOCK", "(GROUP % VALUE_BLOCKS)");
  writer.Define("HEADROOM", Headroom(second));
  writer.Define("BLANKS_MASKED", blanks != Blanks::kNone ? "true" : "false");
  writer.Define("BLANKS_NAN", blanks == Blanks::kNotNumbers ? "true" : "false");
  const ResultTiles results{height, columns + (config.splits > 1 ? kStatistics : 0), config.held_rows,
                            layout.run, layout.width / config.threads_per_row / layout.run + 2};
  SharedMemory memory{layout.shared_vectors,
                      /*vector_words=*/4,
                      layout.vector_size,
                      {{"queries", layout.queries}, {"keys", layout.keys}, {"values", layout.values}}};
  if (!matrix) memory.tiles.emplace_back("weights", layout.weights);
  AppendShared(writer, memory, DType::kFp32, results);
  writer.Append("float scores[HELD_ROWS][CHUNK / THREADS_PER_ROW];\nvoid score();\n");

  const auto load = [&](const Node& node, std::string_view name, size_t side, const Size& rows,
                        const Size& terms, int64_t own) {
    AppendLoad(writer, node, {name, side, rows, terms, own, layout.shared_type, layout.vector_size, matrix});
  };
  const int64_t passes =
      config.head_blocks > 1 ? CeilDiv<int64_t>(LongestOf(keys) / config.chunk, config.splits) : 1;
  load(scores, "q", 0, height, depth, config.rows * passes);
  load(scores, "k", 1, keys, depth, CeilDiv<int64_t>(LongestOf(keys), config.splits));
  load(attend, "v", 1, columns, keys, CeilDiv<int64_t>(layout.width, config.splits));
  AppendLimits(writer, attend);
  AppendSinks(writer, attend);
  for (const bool is_unmasked : {false, true}) AppendScoreMod(writer, group, layout, is_unmasked);
  AppendRowFunctions(writer, config, layout);
  AppendStore(writer, group, results);
  writer.Append(KernelFile(matrix ? "matrix_tiles.comp" : "register_tiles.comp"));
  if (matrix) {
    AppendMatrixProducts(writer, config.matrix);
  } else {
    writer.Append(KernelFile("attention_registers.comp"));
  }
  writer.Append(KernelFile(config.head_blocks > 1 ? "attention_blocked.comp" : "attention_whole.comp"));

  writer.launch.kernel.family = "attention";
  writer.launch.groups = Product({first.batch, height / config.rows, config.splits, config.value_blocks});
  writer.launch.work = Product({first.batch, height, keys, depth + layout.width, config.value_blocks, 2});
  writer.launch.detail = Format(" {}x{}x{}x{} {}", Print(first.batch), Print(first.m), Print(first.n),
                                Print(first.k), Print(group.config));
  return std::move(writer).Finish("attention.comp");
}

}  // namespace tosavk::compiler
