// Kernels in which invocations do not cooperate: pointwise work, windows and scatter.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "compiler/emit/writer.h"

namespace tosavk::compiler {
namespace {

constexpr uint32_t kInvocations = 128;

// Each invocation takes `rows` vectors that lie `stride` elements apart, along an axis of `size`.
struct Patch {
  int64_t rows = 1, size = 1, stride = 1;
  int64_t across = 1;  // Neighbouring invocations take this many vectors of a row before they move down.
};

// A transposing view reads vectors along another axis than the kernel writes them. A square patch
// has whole vectors both ways, and is turned in registers.
Patch FindPatch(const Program& program, const Group& group, int64_t count, int64_t width) {
  for (const NodeId id : group.nodes) {
    const Node& node = program[id];
    if (node.kind != Kind::kView || node.count != count || node.view.axes.empty() ||
        node.view.axes.back().stride <= 1)
      continue;
    int64_t stride = count;
    for (const View::Axis& axis : node.view.axes) {
      stride /= axis.size;
      if (axis.stride != 1 || stride % width != 0) continue;
      const int64_t most =
          std::min<int64_t>(128 / StorageBits(node.type), group.nodes.size() > 4 ? 32 / width : 64 / width);
      return {std::gcd(axis.size, most), axis.size, stride, std::gcd<int64_t>(stride / width, 8)};
    }
  }
  return {};
}

// Neighbouring windows overlap and have the same weights, so an invocation that takes several loads and
// converts less for each.
Patch WindowPatch(const Program& program, const Node& fold, int64_t width, int64_t most) {
  const Node& window = program[fold.operands[0]];
  const std::vector<View::Axis>& axes = window.view.axes;
  if (axes.size() < 2 || fold.domain.length > kLongestUnrolledFold) return {};
  const int64_t size = axes[axes.size() - 2].size, stride = axes.back().size;
  if (stride % width != 0 || fold.count % (size * stride) != 0) return {};
  while (size % most != 0) --most;
  return {most, size, stride, stride / width};
}

Lanes PatchLanes(Code& code, const Index& item, const Patch& patch, int64_t width) {
  if (patch.size == 1) return Run({item * width}, width);
  const int64_t vectors = patch.stride / width, across = patch.across, down = patch.size / patch.rows;
  IndexPool& pool = code.indices;
  const Index row = pool.Mod(pool.Div(item, across), down) * patch.rows;
  const Index column =
      pool.Mod(pool.Div(item, across * down), vectors / across) * across + pool.Mod(item, across);
  const Index first = (pool.Div(item, vectors * down) * patch.size + row) * patch.stride + column * width;
  Lanes lanes;
  for (int64_t i = 0; i < patch.rows; ++i)
    std::ranges::move(Run({first + i * patch.stride}, width), std::back_inserter(lanes));
  return lanes;
}

void Configure(KernelWriter& writer, std::string family, int64_t items, bool has_tail) {
  writer.Define("ITEMS", items);
  writer.launch.kernel.family = std::move(family);
  writer.launch.kernel.invocations = kInvocations;
  writer.launch.groups = CeilDiv(items + (has_tail ? 1 : 0), kInvocations);
}

}  // namespace

Result<Launch> EmitPointwise(const EmitContext& context, const Group& group) {
  const Program& program = context.program;
  const int64_t count = program[group.outputs[0]].count;
  int64_t longest_fold = 0;
  const Node* window = nullptr;
  bool adds_splits = false;
  for (const NodeId id : group.nodes) {
    const Node& node = program[id];
    if (node.kind != Kind::kFold) continue;
    longest_fold = std::max(longest_fold, node.domain.length);
    adds_splits |= program[node.operands[0]].kind == Kind::kContract;
    if (std::ranges::binary_search(group.nodes, node.operands[0])) window = &node;
  }

  int64_t width = VectorWidth(program, group, count);
  // With too little work to fill the device, shorter invocations finish sooner.
  while (width > 4 &&
         count / width < int64_t{context.caps.compute_units} * kInvocations * (longest_fold > 0 ? 4 : 1))
    width /= 2;
  Patch patch = longest_fold > 0 ? Patch{} : FindPatch(program, group, count, width);
  if (context.caps.small_kernels) {
    patch = {};
  } else if (window && window->count == count) {
    const int64_t spare = count / width / (int64_t{context.caps.compute_units} * kInvocations * 4);
    patch =
        WindowPatch(program, *window, width, std::clamp<int64_t>(spare, 1, std::min<int64_t>(32 / width, 4)));
  }
  const int64_t items = count / width / patch.rows, left = count % width;

  KernelWriter writer(context, group);
  Hook body = writer.NewHook(), tail = writer.NewHook();
  for (const NodeId output : group.outputs) {
    if (items > 0) body.Store(output, PatchLanes(body.code, body.Parameter("item", items), patch, width));
    if (left > 0) tail.Store(output, Run({{.constant = count - left}}, left));
  }
  writer.Append("void body(uint item)", body);
  writer.Append("void tail()", tail);
  Configure(writer, window ? "window" : adds_splits ? "split-k" : "pointwise", items, left > 0);
  writer.launch.detail = Format(" {}", count);
  return std::move(writer).Finish("pointwise.comp");
}

Result<Launch> EmitScatter(const EmitContext& context, const Group& group) {
  const Node& node = context.program[group.first];
  const auto [outer, length, inner] = node.domain;
  const int64_t count = context.program[node.operands[2]].count;
  const int64_t width = std::gcd<int64_t>(inner, 128 / StorageBits(node.type));

  KernelWriter writer(context, group);
  Hook body = writer.NewHook();
  IndexPool& pool = body.code.indices;
  const Index first = body.Parameter("item", count / width) * width;
  const Index row =
      Clamped(body.code, body.Evaluate(node.operands[1], {{pool.Div(first, inner)}})[0], length);
  const Index target = (pool.Div(first, count / outer) * length + row) * inner + pool.Mod(first, inner);
  writer.access().Store(body.code, group.first, Run({target}, width),
                        body.Evaluate(node.operands[2], Run({first}, width)));
  writer.Append("void body(uint item)", body);
  writer.Append("void tail() {}\n");
  Configure(writer, "scatter", count / width, false);
  return std::move(writer).Finish("pointwise.comp");
}

}  // namespace tosavk::compiler
