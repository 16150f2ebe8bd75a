// The tiled product. Its skeleton knows only matrices; convolution is a view in the load hooks.
#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/emit/library.h"
#include "compiler/emit/product_hooks.h"

namespace tosavk::compiler {

Result<Launch> EmitContraction(const EmitContext& context, const Group& group) {
  const Node& node = context.program[group.first];
  const Contraction& c = node.contraction;
  const Tiling& t = node.tiling;
  Contraction whole = c;
  whole.k *= t.splits;
  const TileLayout layout = LayOut(whole, t, context.caps);
  // Eight wide results would leave in two stores, each of which fills half of every sector.
  const bool narrow = std::ranges::any_of(
      group.outputs, [&](NodeId id) { return StorageBits(context.program[id].type) < 32; });
  const int64_t store_width = narrow && layout.staged_rows * t.n > 4 * layout.invocations ? 8 : 4;

  const int64_t staged_vectors = layout.staged_rows * t.n / store_width;
  const int64_t stores = CeilDiv<int64_t>(staged_vectors, layout.invocations);

  KernelWriter writer(context, group);
  writer.launch.kernel.invocations = layout.invocations;
  writer.Define({{"M", c.m},
                 {"N", c.n},
                 {"STEPS", CeilDiv<int64_t>(c.k, t.k)},
                 {"TILE_M", t.m},
                 {"TILE_N", t.n},
                 {"TILE_K", t.k},
                 {"WORKER_M", t.worker_m},
                 {"WORKER_N", t.worker_n},
                 {"SLICES", t.slices},
                 {"PACK", layout.pack},
                 {"PACK_WORDS", layout.pack_words},
                 {"A_PACKS", layout.a_packs},
                 {"SHARED_PACKS", layout.shared_packs},
                 {"A_TRANSPOSED", c.a_transposed},
                 {"B_TRANSPOSED", c.b_transposed},
                 {"STORE_WIDTH", store_width},
                 {"STORES", stores},
                 {"STAGED_STRIDE", layout.staged_stride}});
  writer.DefineTested("SUM_WORDS", c.result == DType::kInt48 ? 2 : 1);
  writer.DefineTested("FLUSHES", layout.flushes);
  writer.Define("pack_t", WordsType(layout.pack_words));
  writer.Define("sum_t", ComputeType(c.result));
  if (t.UsesMatrix()) {
    writer.UseMatrixUnits(t.matrix);
  } else {
    writer.Define("UNIT_M", layout.staged_rows / (t.m / t.worker_m));
    if (layout.shared_type == DType::kInt8 && context.caps.int8_dot) {
      writer.Require("GL_EXT_integer_dot_product");
      writer.Define("PACKED_DOT", 1);
      writer.launch.kernel.spirv_minor = 6;
    }
  }

  const int64_t height = RoundUp<int64_t>(c.m, t.m), width = RoundUp<int64_t>(c.n, t.n),
                depth = RoundUp<int64_t>(c.k, t.k);
  AppendLoad(writer, node, {"a", 0, height, depth, t.m, layout.shared_type, layout.pack});
  AppendLoad(writer, node, {"b", 1, width, depth, t.n, layout.shared_type, layout.pack});
  writer.Append(KernelFile("contraction_layout.comp"));
  // An invocation that has no vector left is given the row after the last.
  AppendStore(writer, group, group.first,
              {height + (staged_vectors % layout.invocations == 0 ? 0 : 1), width, stores, store_width,
               t.m / layout.staged_rows});
  if (t.UsesMatrix()) writer.Append(KernelFile("matrix_tiles.comp"));
  writer.Append(KernelFile(t.UsesMatrix() ? "contraction_matrix.comp" : "contraction_registers.comp"));

  writer.launch.kernel.family = "contraction";
  writer.launch.kernel.shared_bytes = layout.SharedBytes();
  writer.launch.groups = Product({c.batch, CeilDiv<int64_t>(c.m, t.m), CeilDiv<int64_t>(c.n, t.n)});
  writer.launch.work = Product({c.batch, height, width, depth, 2});
  writer.launch.detail = Format(" {}x{}x{}x{} {}", c.batch, c.m, c.n, c.k, Print(t));
  return std::move(writer).Finish("contraction.comp");
}

}  // namespace tosavk::compiler
