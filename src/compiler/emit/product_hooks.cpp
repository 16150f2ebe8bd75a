#include "compiler/emit/product_hooks.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "compiler/emit/library.h"
#include "compiler/ir/attention.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {
namespace {

// The only views of its results that a product's group computes take one of each pair. Gives an element for
// each pair.
Elements BindPairs(Hook& hook, const Program& program, const Group& group, const Elements& elements) {
  std::set<NodeId> derived = {group.first};
  Elements pairs;
  for (const NodeId id : group.nodes) {
    const Node& node = program[id];
    if (std::ranges::none_of(node.operands, [&](NodeId operand) { return derived.contains(operand); }))
      continue;
    derived.insert(id);
    if (!node.Is<View>()) continue;
    const Scalars both = hook.Evaluate(node.operands[0], elements);
    Scalars taken;
    pairs.clear();
    for (size_t i = 0; i < elements.size(); i += 2) {
      taken.push_back(both[i + node.As<View>().offset.Pin()]);
      pairs.push_back({hook.code.indices.Div(elements[i].index, 2), elements[i].guard});
    }
    hook.Bind(id, std::move(taken));
  }
  return pairs;
}

}  // namespace

void DeclareProduct(KernelWriter& writer, const Contraction& c, const Tiling& t) {
  const Size tiles_m = CeilDiv(c.m, t.m), tiles_n = CeilDiv(c.n, t.n), steps = CeilDiv(c.k, t.k);
  writer.Define({{"M", c.m},
                 {"N", c.n},
                 {"STEPS", steps},
                 {"TILE_M", t.m},
                 {"TILE_N", t.n},
                 {"TILE_K", t.k},
                 {"WARP_M", t.warp_m},
                 {"WARP_N", t.warp_n},
                 {"LOCAL_SPLITS", t.local_splits},
                 {"GRID_M", t.m / t.warp_m},
                 {"GRID_N", t.n / t.warp_n}});
  const Size tiles = Product({c.batch, tiles_m, tiles_n});
  writer.launch.kernel.family = "contraction";
  writer.launch.groups = tiles;
  writer.launch.work = Product({tiles, t.m, t.n, steps, t.k, 2});
  writer.launch.detail =
      Format(" {}x{}x{}x{} {}", Print(c.batch), Print(c.m), Print(c.n), Print(c.k), Print(t));
}

void AppendLoad(KernelWriter& writer, const Node& product, const OperandTiles& operand) {
  const Contraction& c = *product.product();
  const NodeId source = product.operands[operand.side];
  const Size rows = operand.side == 0 ? c.m : c.n;
  const bool transposed = operand.side == 0 ? c.a_transposed : c.b_transposed;
  const bool along_rows = transposed && operand.matrix_units;
  const int64_t vector_size = operand.vector_size;
  const Size depth = operand.padded_k, height = operand.padded_rows;
  Hook hook = writer.NewHook();
  if (operand.held_vectors != 0) hook.code.HoldLoads(operand.name, operand.held_vectors);
  Index row, k;
  if (along_rows) {
    row = hook.Parameter("row", height / vector_size) * vector_size;
    k = hook.Parameter("k", depth);
  } else {
    if (!Same(height, rows)) hook.code.Line(Format("row = min(row, {});", hook.code.Print(rows - 1)));
    row = hook.Parameter("row", rows);
    k = hook.Parameter("k", depth / vector_size) * vector_size;
  }
  const Index start = hook.Parameter("batch", c.batch) * (rows * c.k);
  Elements elements;
  for (int64_t i = 0; i < vector_size; ++i) {
    const Element term = hook.code.Within({k + (along_rows ? 0 : i)}, 0, c.k);
    const Element line = hook.code.Within({row + (along_rows ? i : 0), term.guard}, 0, rows);
    elements.push_back(
        {start + (transposed ? term.index * rows + line.index : line.index * c.k + term.index), line.guard});
  }
  Scalars values = hook.EvaluateOr(source, elements, {LiteralScalar(writer.program()[source].type, 0)});
  for (Scalar& value : values) {
    if (value.type != operand.shared_type) value = {operand.shared_type, ValueOf(hook.code, value)};
  }
  hook.code.Line(Format("return {};", Pack(hook.code, values)));
  writer.Append(hook.code.globals());
  writer.Append(Format("vector_t load_{}(uint batch, uint row, uint k{})", operand.name,
                       operand.held_vectors != 0 ? ", uint slot, bool fetches" : ""),
                hook,
                CeilDiv<int64_t>(operand.tile_rows * (LongestOf(depth) / vector_size),
                                 writer.launch.kernel.invocations));
}

void AppendShared(KernelWriter& writer, const SharedMemory& memory, DType sums, const ResultTiles& results) {
  writer.Define({{"SHARED_VECTORS", memory.vectors},
                 {"VECTOR_SIZE", memory.vector_size},
                 {"STORES", results.count},
                 {"STORE_WIDTH", results.width}});
  writer.Define("vector_t", WordsType(memory.vector_words));
  writer.Define("sum_t", ComputeType(sums));
  writer.Append("uint buffer_index = 0u;\n");
  for (const auto& [name, tile] : memory.tiles) writer.Append(tile.Declare(name));
  writer.Append(KernelFile("tiles.comp"));
  writer.launch.kernel.shared_bytes = memory.vectors * memory.vector_words * 4;
}

int64_t AppendStore(KernelWriter& writer, const Group& group, const ResultTiles& tiles) {
  const NodeId product = group.first;
  const Node& node = writer.program()[product];
  const auto [height, padded_n, count, width, passes, holds_loads] = tiles;
  const Contraction c = node.Is<ir::Attend>() ? ResultOf(node.As<ir::Attend>()) : node.As<Contraction>();
  Hook hook = writer.NewHook();
  const Index start = hook.Parameter("batch", c.batch) * (c.m * c.n);
  const Index column = hook.Parameter("column", padded_n / width) * width;
  Elements elements;
  Scalars sums;
  std::vector<std::string> row_exists;
  for (int64_t i = 0; i < count; ++i) {
    const std::string name = Format("rows[{}]", i);
    const Element exists = hook.code.Within({hook.Parameter(name, height)}, 0, c.m);
    row_exists.push_back(exists.guard);
    // A row past the end reads the last. Under its own guard, each row would load the columns' biases and
    // scales again, into registers of its own.
    const Index row = exists.guard.empty() ? exists.index : Clamped(hook.code, {DType::kInt32, name}, c.m);
    for (int64_t j = 0; j < width; ++j) {
      const Element element = hook.code.Within({column + j}, 0, c.n);
      elements.push_back({start + row * c.n + element.index, element.guard});
      sums.push_back({node.type, Format("results[{}][{}]", i, j)});
    }
  }
  hook.GuardEffects(std::move(row_exists));
  if (holds_loads) hook.code.HoldLoads("store", passes);
  hook.Prefetch(product, elements, node.count);
  hook.code.StopHolding();
  if (holds_loads) {
    hook.code.Line("if (fetches) return;");
    writer.Append(hook.code.globals());
  }
  hook.code.Line("collect(pass);");
  hook.Bind(product, std::move(sums));
  const Elements pairs = BindPairs(hook, writer.program(), group, elements);
  for (const NodeId output : group.outputs)
    hook.Store(output, writer.program()[output].count == node.count ? elements : pairs);
  writer.Append(Format("void store(uint batch, uint rows[STORES], uint column, uint pass{})",
                       holds_loads ? ", uint slot, bool fetches" : ""),
                hook, passes);
  return hook.code.held_words() * passes;
}

}  // namespace tosavk::compiler
