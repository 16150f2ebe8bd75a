// Kernels in which invocations do not cooperate: pointwise work, windows and scatter.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "compiler/cost/layout/row.h"
#include "compiler/cost/workload.h"
#include "compiler/emit/writer.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {
namespace {

// Neighbouring invocations of a transpose take this many vectors of a row before they move down, so that
// they touch whole sectors of memory both ways.
constexpr int64_t kTransposedNeighbours = 8;

// An invocation's `rows` vectors, which lie one under another along `axis`.
Elements PatchElements(Code& code, const Index& item, const BasicPatchAxis<Size>& axis,
                       const PointwiseConfig& config) {
  const auto [width, rows] = config;
  if (axis.gain == PatchGain::kNone || !Divides(width, axis.stride)) return Run({item * width}, width);
  const Size vectors = axis.stride / width, down = CeilDiv(axis.size, rows);
  // If too few neighbours divide a line, whole lines at least keep the stores together.
  const Size neighbours = Gcd(vectors, kTransposedNeighbours);
  const bool shares_sectors = (neighbours * width).Typical() >= kTransposedNeighbours;
  const Size across = axis.gain == PatchGain::kTranspose && shares_sectors ? neighbours : vectors;
  IndexPool& pool = code.indices;
  Index row = pool.Mod(pool.Div(item, across), down) * rows;
  // Two invocations then store the same bits, which is cheaper than guards: those would keep the windows of
  // a patch from sharing their loads.
  if (!Divides(rows, axis.size)) row = Clamped(code, {DType::kInt32, code.Print(row)}, axis.size - rows + 1);
  const Index column =
      pool.Mod(pool.Div(item, across * down), vectors / across) * across + pool.Mod(item, across);
  const Index first = (pool.Div(item, vectors * down) * axis.size + row) * axis.stride + column * width;
  Elements elements;
  for (int64_t i = 0; i < rows; ++i)
    std::ranges::move(Run({first + i * axis.stride}, width), std::back_inserter(elements));
  return elements;
}

std::string_view FamilyOf(const Program& program, const Group& group) {
  std::string_view family = "pointwise";
  for (const NodeId id : group.nodes) {
    if (!program[id].Is<ir::SerialReduce>()) continue;
    const NodeId terms = program[id].operands[0];
    if (group.Computes(terms)) return "window";
    if (program[terms].Is<Contraction>()) family = "split-k";
  }
  return family;
}

void SetGrid(KernelWriter& writer, std::string_view family, const Size& items, const Size& tails) {
  writer.Define("ITEMS", items);
  writer.launch.kernel.family = family;
  writer.launch.kernel.invocations = kPointwiseInvocations;
  writer.launch.groups = CeilDiv(items + tails, kPointwiseInvocations);
}

}  // namespace

Result<Launch> EmitPointwise(const EmitContext& context, const Group& group) {
  const auto& config = std::get<PointwiseConfig>(group.config);
  const BasicPatchAxis<Size> patch = PatchAxisOf(context.program, group);
  const Size count = context.program[group.outputs[0]].count, whole = FloorDiv(count, config.width);
  const Size left = count - whole * config.width;
  const Size items = config.rows == 1 ? whole : whole / patch.size * CeilDiv(patch.size, config.rows);

  KernelWriter writer(context, group);
  Hook body = writer.NewHook(), tail = writer.NewHook();
  // A symbolic number of them get an invocation each, since a loop would wait for memory at each element.
  Index rest = Index() + (count - left);
  if (!left.IsFixed()) {
    // If there are none, they start at the tensor's end, and the bounds proof cannot tell that none runs.
    rest =
        Clamped(tail.code, {DType::kInt32, tail.code.Print(rest + tail.Parameter("element", left))}, count);
  }
  for (const NodeId output : group.outputs) {
    if (!Same(items, 0))
      body.Store(output, PatchElements(body.code, body.Parameter("item", items), patch, config));
    if (!Same(left, 0)) tail.Store(output, Run({rest}, left.IsFixed() ? left.Pin() : 1));
  }
  if (!left.IsFixed()) writer.Define("LEFT", left);
  writer.Append("void body(uint item)", body);
  writer.Append(left.IsFixed() ? "void tail()" : "void tail(uint element)", tail,
                /*calls=*/left.IsFixed() ? 1 : 0);
  SetGrid(writer, FamilyOf(context.program, group), items, left.IsFixed() ? Size(left != 0) : left);
  writer.launch.detail = Format(" {} {}", Print(count), Print(group.config));
  return std::move(writer).Finish("pointwise.comp");
}

Result<Launch> EmitScatter(const EmitContext& context, const Group& group) {
  const Node& node = context.program[group.first];
  const Size inner = node.As<ir::Scatter>().domain.inner;
  const Size count = context.program[node.operands[2]].count;
  const int64_t width = std::gcd<int64_t>(inner.Alignment(), 128 / StorageBits(node.type));

  KernelWriter writer(context, group);
  Hook body = writer.NewHook();
  body.Scatter(group.first, Run({body.Parameter("item", count / width) * width}, width));
  writer.Append("void body(uint item)", body);
  writer.Append("void tail() {}\n");
  SetGrid(writer, "scatter", count / width, /*tails=*/0);
  return std::move(writer).Finish("pointwise.comp");
}

}  // namespace tosavk::compiler
