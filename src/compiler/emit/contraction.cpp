// The tiled product. Its skeleton knows only matrices; convolution is a view in the load hooks.
#include "base/arithmetic.h"
#include "compiler/emit/library.h"
#include "compiler/emit/writer.h"

namespace tosavk::compiler {
namespace {

struct Operand {
  std::string_view name;
  NodeId node;
  int64_t rows, tile_rows;
  bool transposed;
};

// pack_t load_x(batch, row, k) gives one pack: along k, or along the rows where matrix units read the
// operand transposed. That coordinate counts packs. Past k it gives zeros; past the rows, anything.
void AppendLoad(KernelWriter& writer, const Node& node, const TileLayout& layout, const Operand& operand) {
  const Contraction& c = node.contraction;
  const bool along_rows = operand.transposed && node.tiling.UsesMatrix();
  const int64_t pack = layout.pack, depth = RoundUp<int64_t>(c.k, node.tiling.k),
                height = RoundUp(operand.rows, operand.tile_rows);
  Hook hook = writer.NewHook();
  Index row, k;
  if (along_rows) {
    row = hook.Parameter("row", height / pack) * pack;
    k = hook.Parameter("k", depth);
  } else {
    if (height != operand.rows) hook.code.Line(Format("row = min(row, {}u);", operand.rows - 1));
    row = hook.Parameter("row", operand.rows);
    k = hook.Parameter("k", depth / pack) * pack;
  }
  const Index start = hook.Parameter("batch", c.batch) * (operand.rows * c.k);
  Lanes lanes;
  for (int64_t i = 0; i < pack; ++i) {
    const Lane term = hook.code.Within({k + (along_rows ? 0 : i)}, 0, c.k);
    const Lane line = hook.code.Within({row + (along_rows ? i : 0), term.guard}, 0, operand.rows);
    lanes.push_back({start + (operand.transposed ? term.index * operand.rows + line.index
                                                 : line.index * c.k + term.index),
                     line.guard});
  }
  Scalars values = hook.EvaluateOr(operand.node, lanes, {LiteralScalar(hook.TypeOf(operand.node), 0)});
  for (Scalar& value : values) {
    if (value.type != layout.shared_type) value = {layout.shared_type, ValueOf(hook.code, value)};
  }
  hook.code.Line(Format("return {};", Pack(hook.code, values)));
  writer.Append(Format("pack_t load_{}(uint batch, uint row, uint k)", operand.name), hook);
}

// store(batch, rows, column, pass) finishes `count` vectors of `width` results, one under another. It
// asks for the results only once the loads that do not need them are under way.
void AppendStore(KernelWriter& writer, const Group& group, const Node& node, int64_t count, int64_t width,
                 bool all_used) {
  const Contraction& c = node.contraction;
  Hook hook = writer.NewHook();
  const Index start = hook.Parameter("batch", c.batch) * (c.m * c.n);
  const Index column = hook.Parameter("column", RoundUp<int64_t>(c.n, node.tiling.n) / width) * width;
  const int64_t height = RoundUp<int64_t>(c.m, node.tiling.m) + (all_used ? 0 : 1);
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
  hook.Prefetch(lanes, node.count);
  hook.code.Line("collect(pass);");
  hook.Bind(group.first, std::move(sums));
  for (const NodeId output : group.outputs) hook.Store(output, lanes);
  writer.Append("void store(uint batch, uint rows[STORES], uint column, uint pass)", hook);
}

}  // namespace

Result<Launch> EmitContraction(const EmitContext& context, const Group& group) {
  const Node& node = context.program[group.first];
  const Contraction& c = node.contraction;
  const Tiling& t = node.tiling;
  Contraction whole = c;
  whole.k *= t.splits;
  const TileLayout layout = LayOut(whole, t, context.caps);
  const int64_t store_width = layout.staged_rows * t.n / 8 >= layout.invocations ? 8 : 4;

  const int64_t staged_vectors = layout.staged_rows * t.n / store_width;
  const int64_t stores = CeilDiv<int64_t>(staged_vectors, layout.invocations);

  KernelWriter writer(context, group);
  const std::pair<std::string_view, int64_t> constants[] = {{"M", c.m},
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
                                                            {"STAGED_STRIDE", layout.staged_stride}};
  for (const auto& [name, value] : constants) writer.Define(name, value);
  writer.DefineTested("SUM_WORDS", c.result == DType::kInt48 ? 2 : 1);
  writer.DefineTested("FLUSHES", layout.flushes);
  writer.Define("pack_t", WordsType(layout.pack_words));
  writer.Define("sum_t", ComputeType(c.result));
  if (t.UsesMatrix()) {
    writer.UseMatrixUnits();
    writer.Define("UNIT_M", t.matrix.m);
    writer.Define("UNIT_N", t.matrix.n);
    writer.Define("UNIT_K", t.matrix.k);
    writer.Define("operand_t", layout.shared_type == DType::kFp16 ? "float16_t" : "int8_t");
  } else {
    writer.Define("UNIT_M", 1);
    if (layout.shared_type == DType::kInt8 && context.caps.int8_dot) {
      writer.Require("GL_EXT_integer_dot_product");
      writer.Define("PACKED_DOT", 1);
      writer.launch.kernel.spirv_minor = 6;
    }
  }

  AppendLoad(writer, node, layout, {"a", node.operands[0], c.m, t.m, c.a_transposed});
  AppendLoad(writer, node, layout, {"b", node.operands[1], c.n, t.n, c.b_transposed});
  writer.Append(KernelFile("contraction_layout.comp"));
  AppendStore(writer, group, node, stores, store_width, staged_vectors % layout.invocations == 0);
  writer.Append(KernelFile(t.UsesMatrix() ? "contraction_matrix.comp" : "contraction_registers.comp"));

  writer.launch.kernel.family = "contraction";
  writer.launch.kernel.invocations = layout.invocations;
  writer.launch.kernel.shared_bytes = layout.SharedBytes();
  writer.launch.groups = Product({c.batch, CeilDiv<int64_t>(c.m, t.m), CeilDiv<int64_t>(c.n, t.n)});
  writer.launch.work = Product({node.count, c.k, 2});
  writer.launch.detail = Format(" {}x{}x{}x{} {}", c.batch, c.m, c.n, c.k, Print(t));
  return std::move(writer).Finish("contraction.comp");
}

}  // namespace tosavk::compiler
