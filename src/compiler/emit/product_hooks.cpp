#include "compiler/emit/product_hooks.h"

#include "base/arithmetic.h"
#include "compiler/emit/library.h"

namespace tosavk::compiler {

void AppendLoad(KernelWriter& writer, const Node& product, const OperandTiles& operand) {
  const Contraction& c = product.As<Contraction>();
  const NodeId source = product.operands[operand.side];
  const int64_t rows = operand.side == 0 ? c.m : c.n;
  const bool transposed = operand.side == 0 ? c.a_transposed : c.b_transposed;
  const bool along_rows = transposed && operand.matrix_units;
  const int64_t pack = operand.pack, depth = operand.padded_k, height = operand.padded_rows;
  Hook hook = writer.NewHook();
  Index row, k;
  if (along_rows) {
    row = hook.Parameter("row", height / pack) * pack;
    k = hook.Parameter("k", depth);
  } else {
    if (height != rows) hook.code.Line(Format("row = min(row, {}u);", rows - 1));
    row = hook.Parameter("row", rows);
    k = hook.Parameter("k", depth / pack) * pack;
  }
  const Index start = hook.Parameter("batch", c.batch) * (rows * c.k);
  Lanes lanes;
  for (int64_t i = 0; i < pack; ++i) {
    const Lane term = hook.code.Within({k + (along_rows ? 0 : i)}, 0, c.k);
    const Lane line = hook.code.Within({row + (along_rows ? i : 0), term.guard}, 0, rows);
    lanes.push_back(
        {start + (transposed ? term.index * rows + line.index : line.index * c.k + term.index), line.guard});
  }
  Scalars values = hook.EvaluateOr(source, lanes, {LiteralScalar(writer.program()[source].type, 0)});
  for (Scalar& value : values) {
    if (value.type != operand.shared_type) value = {operand.shared_type, ValueOf(hook.code, value)};
  }
  hook.code.Line(Format("return {};", Pack(hook.code, values)));
  writer.Append(Format("pack_t load_{}(uint batch, uint row, uint k)", operand.name), hook,
                CeilDiv<int64_t>(operand.tile_rows * (depth / pack), writer.launch.kernel.invocations));
}

void AppendShared(KernelWriter& writer, const SharedMemory& memory, DType sums, const ResultTiles& results) {
  writer.Define({{"SHARED_PACKS", memory.packs},
                 {"PACK", memory.pack},
                 {"STORES", results.count},
                 {"STORE_WIDTH", results.width}});
  writer.Define("pack_t", WordsType(memory.pack_words));
  writer.Define("sum_t", ComputeType(sums));
  for (const auto& [name, tile] : memory.tiles) writer.Append(tile.Declare(name));
  writer.Append(KernelFile("tiles.comp"));
  writer.launch.kernel.shared_bytes = memory.packs * memory.pack_words * 4;
}

void AppendStore(KernelWriter& writer, const Group& group, NodeId product, const ResultTiles& tiles) {
  const Node& node = writer.program()[product];
  const auto [height, padded_n, count, width, passes] = tiles;
  const Contraction& c = node.As<Contraction>();
  Hook hook = writer.NewHook();
  const Index start = hook.Parameter("batch", c.batch) * (c.m * c.n);
  const Index column = hook.Parameter("column", padded_n / width) * width;
  Lanes lanes;
  Scalars sums;
  for (int64_t i = 0; i < count; ++i) {
    const Lane row = hook.code.Within({hook.Parameter(Format("rows[{}]", i), height)}, 0, c.m);
    for (int64_t j = 0; j < width; ++j) {
      const Lane lane = hook.code.Within({column + j, row.guard}, 0, c.n);
      lanes.push_back({start + row.index * c.n + lane.index, lane.guard});
      sums.push_back({node.type, Format("results[{}][{}]", i, j)});
    }
  }
  hook.Prefetch(product, lanes, node.count);
  hook.code.Line("collect(pass);");
  hook.Bind(product, std::move(sums));
  for (const NodeId output : group.outputs) hook.Store(output, lanes);
  writer.Append("void store(uint batch, uint rows[STORES], uint column, uint pass)", hook, passes);
}

}  // namespace tosavk::compiler
