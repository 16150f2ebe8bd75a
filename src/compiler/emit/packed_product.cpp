// The product with a packed right operand.
#include <numeric>

#include "base/arithmetic.h"
#include "compiler/cost/layout/packed.h"
#include "compiler/cost/profile.h"
#include "compiler/cost/workload.h"
#include "compiler/emit/library.h"
#include "compiler/emit/product_hooks.h"

namespace tosavk::compiler {
namespace {

constexpr int64_t kMostResultsInPass = 32;
// So few words of the epilogue's loads may start before the main loop, if there are registers to spare.
constexpr int64_t kMostEarlyWords = 24;

// share_t load_b(batch, run, index). Past the last run it repeats that.
void AppendPackedLoad(KernelWriter& writer, const Node& product, const PackedLayout& layout) {
  const auto& c = product.As<Contraction>();
  const int64_t columns = c.interleaved * c.tiling->matrix.n, runs = c.StoredN().Pin() / columns,
                share = int64_t{layout.share_vectors} * layout.vector_size,
                indices = columns * c.StoredK().Pin() / share;
  Hook hook = writer.NewHook();
  if (RoundUp(c.n, c.tiling->n) != c.StoredN().Pin())
    hook.code.Line(Format("run = min(run, {}u);", runs - 1));
  const Index at = (hook.Parameter("batch", c.batch) * runs + hook.Parameter("run", runs)) * indices +
                   hook.Parameter("index", indices);
  const Scalars values = hook.Evaluate(product.operands[1], Run({at * share}, share));
  std::string vectors;
  for (int64_t i = 0; i < share; i += layout.vector_size)
    vectors += (i == 0 ? "" : ", ") + Pack(hook.code, std::span(values).subspan(i, layout.vector_size));
  const bool is_array = layout.share_vectors > 1;
  hook.code.Line(is_array ? Format("return share_t({});", vectors) : Format("return {};", vectors));
  writer.Define("share_t", is_array ? Format("vector_t[{}]", layout.share_vectors) : "vector_t");
  writer.DefineTested("SHARE_VECTORS", layout.share_vectors);
  writer.Append("share_t load_b(uint batch, uint run, uint index)", hook,
                c.StoredK().Pin() / c.tiling->k * layout.fragments_k * layout.fragments_n);
}

// uint warm_cache() reads a word of each cache line of the weight, spread over the workgroups that start
// first. Otherwise each step would wait for memory, since the weight has left the cache since the last run.
// It pays if the transfer is shorter than those waits.
void AppendWarming(KernelWriter& writer, const Node& product, const DeviceCaps& caps) {
  constexpr int64_t kLineBytes = 64, kMostLoads = 8;
  constexpr double kCyclesSavedInStep = 400;
  const auto& c = product.As<Contraction>();
  const Tiling& t = *c.tiling;
  const int64_t per_word = 32 / StorageBits(c.operand), per_line = kLineBytes / 4 * per_word;
  const Size lines = writer.program()[product.operands[1]].count / per_line,
             tiles = Product({c.batch, CeilDiv(c.m, t.m), CeilDiv(c.n, t.n)});
  // A symbolic grid's size stays out of it, so that classes of shapes still share the kernel.
  const int64_t threads = writer.launch.kernel.invocations,
                workgroups = tiles.IsFixed() ? std::clamp<int64_t>(tiles.Pin(), 1, caps.compute_units)
                                             : CeilDiv(caps.compute_units, 2U),
                loads = CeilDiv(lines.Typical(), workgroups * threads),
                later_steps = c.StoredK().Pin() / t.k - 1;
  const double transfer =
      static_cast<double>(lines.Typical() * kLineBytes) / caps.compute_units / caps.costs->memory_byte_rate;
  const bool pays = !caps.small_kernels && loads <= kMostLoads &&
                    transfer < kCyclesSavedInStep * static_cast<double>(later_steps);
  Hook hook = writer.NewHook();
  std::string words = "0u";
  if (pays) hook.code.Line(Format("if (GROUP >= {}u) return 0u;", workgroups));
  for (int64_t i = 0; pays && i < loads; ++i) {
    const std::string line = Format("(GROUP + {}u) * {}u + INVOCATION", i * workgroups, threads);
    const Index first = Clamped(hook.code, {DType::kInt32, line}, lines) * per_line;
    words += " | " + Pack(hook.code, hook.Evaluate(product.operands[1], Run({first}, per_word)));
  }
  hook.code.Line(Format("return {};", words));
  writer.Append("uint warm_cache()", hook);
}

ResultTiles ResultsOf(const Contraction& c, const PackedLayout& layout, const DeviceCaps& caps) {
  const Tiling& t = *c.tiling;
  const int64_t threads_per_row = t.matrix.lanes.sums.along.lanes,
                rows = t.warp_m * threads_per_row / caps.subgroup_size;
  const int64_t width = c.interleaved * t.matrix.n / threads_per_row,
                vectors = t.warp_n / threads_per_row / width;
  int64_t stores = std::gcd(rows, kMostResultsInPass / width);
  // Each local split should have a pass, of whole vectors.
  while (stores > 1 && vectors * rows / stores < t.local_splits && stores / 2 * width >= layout.vector_words)
    stores /= 2;
  return {RoundUp(c.m, t.m),
          RoundUp(c.n, t.n),
          stores,
          width,
          CeilDiv<int64_t>(vectors * rows / stores, t.local_splits),
          /*holds_loads=*/true};
}

}  // namespace

Result<Launch> EmitPackedProduct(const EmitContext& context, const Group& group) {
  const Node& node = context.program[group.first];
  const auto& c = node.As<Contraction>();
  const Tiling& t = *c.tiling;
  const PackedLayout layout = LayOutPacked(Whole(c), t, context.caps);
  const ResultTiles results = ResultsOf(c, layout, context.caps);
  const bool direct = t.feed == Feed::kDirect;
  const int64_t steps = c.StoredK().Pin() / t.k, stage_steps = CeilDiv<int64_t>(steps, layout.stages);
  const auto workload = std::get<ProductWorkload>(WorkloadOf(context.program, group, false));
  const bool unrolls = EpilogueLength(static_cast<double>(results.passes * results.count * results.width),
                                      workload.epilogue.instructions) <= kLongestUnrolledEpilogue;

  KernelWriter writer(context, group);
  writer.launch.kernel.invocations = layout.invocations;
  writer.UseMatrixUnits(t.matrix);
  writer.Define({{"PREFETCH", t.prefetch},
                 {"INTERLEAVED", c.interleaved},
                 {"STAGE_STEPS", stage_steps},
                 {"SPILLED", layout.spills_totals},
                 {"SUMS_PER_VECTOR", layout.vector_words}});
  const uint32_t shares = t.matrix.lanes.right.Lanes();
  writer.Define("SHARES", shares);
  writer.Define("SHARE", shares == context.caps.subgroup_size ? "gl_SubgroupInvocationID"
                                                              : "(gl_SubgroupInvocationID % SHARES)");
  writer.DefineTested("DIRECT", direct);
  writer.DefineTested("READS_AHEAD", layout.reads_ahead);
  writer.DefineTested("STAGED", stage_steps < steps);
  writer.Define("PASS_HINT", unrolls ? "[[unroll]]" : "[[dont_unroll]]");
  writer.DefineTested("COMPUTES_A", workload.a.instructions > 0);
  SharedMemory memory{layout.shared_vectors, layout.vector_words, layout.vector_size};
  if (!direct) memory.tiles = {{"a", layout.a}};
  AppendShared(writer, memory, c.result, results);
  AppendLoad(writer, node,
             {"a", 0, results.padded_m, c.StoredK().Pin(), direct ? t.m * (t.n / t.warp_n) : t.m, c.operand,
              layout.vector_size});
  AppendPackedLoad(writer, node, layout);
  AppendWarming(writer, node, context.caps);
  const int64_t held_words = AppendStore(writer, group, results);
  // An integer epilogue is long, and needs the registers for more workgroups to hide it.
  const bool fetches_all = unrolls && IsFloat(c.operand),
             has_room = held_words <= kMostEarlyWords && 2 * layout.registers <= context.caps.max_registers;
  writer.Define("FETCHES", !fetches_all ? "IN_EACH_PASS" : has_room ? "BEFORE_LOOP" : "AFTER_LOOP");
  writer.Append(KernelFile("matrix_tiles.comp"));
  writer.UseLaneOrder(t.matrix);
  DeclareProduct(writer, c, t);
  if (steps > 1) writer.LimitOccupancy();
  return std::move(writer).Finish("packed_product.comp");
}

}  // namespace tosavk::compiler
