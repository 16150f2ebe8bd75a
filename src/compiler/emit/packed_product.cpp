// The product with a packed right operand.
#include <numeric>

#include "base/arithmetic.h"
#include "compiler/cost/layout.h"
#include "compiler/cost/workload.h"
#include "compiler/emit/library.h"
#include "compiler/emit/product_hooks.h"

namespace tosavk::compiler {
namespace {

constexpr int64_t kMostResultsInPass = 32;
// An epilogue is written out for all of a lane's results if that takes no more instructions than this. Its
// loads can then all be in flight together.
constexpr double kLongestUnrolledEpilogue = 1536, kInstructionsToStore = 4;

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
  return {RoundUp(c.m, t.m), RoundUp(c.n, t.n), stores, width,
          CeilDiv<int64_t>(vectors * rows / stores, t.local_splits)};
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
  const Work epilogue = std::get<ProductWorkload>(WorkloadOf(context.program, group, false)).epilogue;
  const double length = static_cast<double>(results.passes * results.count * results.width) *
                        (epilogue.instructions + kInstructionsToStore);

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
  writer.DefineTested("STAGED", stage_steps < steps);
  writer.Define("PASS_HINT", length <= kLongestUnrolledEpilogue ? "[[unroll]]" : "[[dont_unroll]]");
  SharedMemory memory{layout.shared_vectors, layout.vector_words, layout.vector_size};
  if (!direct) memory.tiles = {{"a", layout.a}};
  AppendShared(writer, memory, c.result, results);
  AppendLoad(writer, node,
             {"a", 0, results.padded_m, c.StoredK().Pin(), direct ? t.m * (t.n / t.warp_n) : t.m, c.operand,
              layout.vector_size});
  AppendPackedLoad(writer, node, layout);
  AppendStore(writer, group, results);
  writer.Append(KernelFile("matrix_tiles.comp"));
  writer.UseLaneOrder(t.matrix);
  DeclareProduct(writer, c, t);
  return std::move(writer).Finish("packed_product.comp");
}

}  // namespace tosavk::compiler
