#include "compiler/ir/print.h"

#include <algorithm>

#include "base/result.h"

namespace tosavk::compiler {
namespace {

using compiler::Print;

std::string Print(const Domain& d) {
  return Format("[{}, {}, {}]", d.outer.Text(), d.length.Text(), d.inner.Text());
}

std::string Print(const MatrixShape& fragment) {
  return fragment.m == 0 ? "" : Format(" matrix {}x{}x{}", fragment.m, fragment.n, fragment.k);
}

std::string List(const std::vector<NodeId>& ids) {
  std::string text;
  for (const NodeId id : ids) text += Format(" %{}", id);
  return text;
}

std::string Describe(const ir::Constant&) { return "constant"; }
std::string Describe(const ir::Literal& literal) { return Format("literal {:#x}", literal.bits); }
std::string Describe(const ir::SymbolicSize& size) { return "size " + size.value.Text(); }
std::string Describe(const ir::Iota&) { return "iota"; }
std::string Describe(const ir::Load& load) { return Format("load @{}", load.buffer); }
std::string Describe(const ir::Store& store) {
  return Format("store @{}{}", store.buffer, store.rows ? " rows " + Print(*store.rows) : "");
}
std::string Describe(const ir::Copy& copy) { return copy.stacked ? "stacked_copy" : "copy"; }
std::string Describe(const ir::Concat& concat) { return Format("concat {} rows", Print(concat.rows)); }
std::string Describe(const ir::Stack&) { return "stack"; }
std::string Describe(const ir::Gather& gather) { return "gather " + Print(gather.domain); }
std::string Describe(const ir::Scatter& scatter) {
  return "scatter " + Print(scatter.domain) +
         (scatter.buffer == kNoBuffer ? "" : Format(" into @{}", scatter.buffer));
}
std::string Describe(const ir::Reduce& r) {
  return Format("reduce {} {}", Name(r.combiner), Print(r.domain));
}
std::string Describe(const ir::SerialReduce& f) {
  return Format("serial_reduce {} {}", Name(f.combiner), Print(f.domain));
}
std::string Describe(const ir::Check& check) { return Format("check {}", check.number); }
std::string Describe(const ir::Iteration&) { return "iteration"; }
std::string Describe(const ir::EndLoop& end) { return Format("end_loop @{}", end.buffer); }

std::string Describe(const ir::Loop& loop) {
  std::string text = loop.count ? Format("loop {} times", Print(*loop.count)) : "loop";
  for (const auto& [first, second] : loop.swaps) text += Format(" swap @{} @{}", first, second);
  return text;
}

std::string Describe(const ir::Map& map) {
  const ScalarInfo& info = Info(map.op);
  std::string text(info.name);
  for (size_t i = 0; i < map.immediates.size(); ++i) {
    if (info.glsl.contains(Format("#{}", i))) text += Format(" #{}", map.immediates[i]);
  }
  return text;
}

std::string Describe(const ir::View& view) {
  std::string text = "view";
  for (const View::Axis& axis : view.axes)
    text += Format(" {}:{}{}", Print(axis.size), axis.reversed ? "-" : "", Print(axis.stride));
  return Same(view.offset, 0) ? text : Format("{} +{}", text, Print(view.offset));
}

std::string Describe(const ir::Pad& pad) {
  std::string text = "pad";
  for (const PadAxis& axis : pad.axes)
    text += Format(" {}+{}+{}", Print(axis.before), Print(axis.size), Print(axis.after));
  return text;
}

std::string Print(const Contraction& c) {
  return Format("{}x{}{}x{}{}x{}{}{}", Print(c.batch), Print(c.m), c.a_transposed ? "t" : "", Print(c.n),
                c.b_transposed ? "t" : "", Print(c.k), c.splits == 1 ? "" : Format(" of {} splits", c.splits),
                c.interleaved == 0 ? "" : " packed");
}

std::string Describe(const ir::Contraction& c) { return "contract " + Print(c); }
std::string Describe(const ir::Scores& scores) { return "scores " + Print(scores.shape); }

std::string Describe(const ir::Attend& attend) {
  constexpr std::array kBlanks = {"", " blank if masked", " blank if nan"};
  return "attend " + Print(attend.shape) + kBlanks[static_cast<size_t>(attend.blanks)];
}

std::string PrintFeed(const Tiling& t) {
  return t.IsPacked() ? Format(" {} prefetch {}", t.feed == Feed::kDirect ? "direct" : "packed", t.prefetch)
                      : "";
}

std::string Print(const Node& node) {
  std::string text = std::visit([](const auto& op) { return Describe(op); }, node.op) + List(node.operands);
  if (!Same(node.count, 0)) text += Format(" : {}[{}]", Name(node.type), node.count.Text());
  if (node.rounded) text += " rounded";
  if (node.tests_overflow) text += " tested";
  if (node.alone) text += " alone";
  if (node.rematerialized) text += " rematerialized";
  if (node.when != When::kAlways) text += node.when == When::kIfFailed ? " if failed" : " unless failed";
  if (node.phase == Phase::kReset) text += " at reset";
  if (node.predicate != kNoBuffer) text += Format(" if @{}", node.predicate);
  return text;
}

}  // namespace

std::string_view Name(Combiner combiner) {
  constexpr std::array kNames = {"sum", "product", "max", "min", "max_number", "min_number", "all", "any"};
  return kNames[static_cast<size_t>(combiner)];
}

std::string Print(const Size& size) {
  const std::string text = size.Text();
  return text.find_first_of(" *") == text.npos ? text : "(" + text + ")";
}

std::string Print(const Program& program) {
  constexpr std::array kRoles = {"input", "output", "variable", "local", "status", "counted_loop"};
  std::string text;
  for (size_t i = 0; i < program.mutable_buffers.size(); ++i) {
    const MutableBuffer& buffer = program.mutable_buffers[i];
    text += Format("@{} = {} : {}[{}]\n", i, kRoles[static_cast<size_t>(buffer.role)], Name(buffer.type),
                   buffer.count.Text());
  }
  for (size_t i = 0; i < program.nodes.size(); ++i) text += Format("%{} = {}\n", i, Print(program.nodes[i]));
  return text;
}

std::string Print(const KernelConfig& config) {
  return std::visit(
      Overloaded{[](const PointwiseConfig& c) { return Format("width {} rows {}", c.width, c.rows); },
                 [](const RowConfig& c) {
                   return Format("width {} threads-per-row {} of {} splits {}", c.width, c.threads_per_row,
                                 c.invocations, c.splits);
                 },
                 [](const MatVecConfig& c) {
                   return Format("width {} patches {} threads-per-row {} of {}", c.width, c.patches,
                                 c.threads_per_row, c.invocations);
                 },
                 [](const Tiling& t) {
                   return Format("tile {}x{}x{} {} {}x{} local-splits {} splits {}{}{}", t.m, t.n, t.k,
                                 t.UsesMatrix() ? "warp" : "thread", t.warp_m, t.warp_n, t.local_splits,
                                 t.splits, Print(t.matrix), PrintFeed(t));
                 },
                 [](const AttentionConfig& c) {
                   return Format("rows {} chunk {} held {} threads-per-row {} splits {}{}{}{}", c.rows,
                                 c.chunk, c.held_rows, c.threads_per_row, c.splits, Print(c.matrix),
                                 c.value_blocks > 1 ? Format(" value-blocks {}", c.value_blocks) : "",
                                 c.head_blocks > 1 ? Format(" head-blocks {}", c.head_blocks) : "");
                 }},
      config);
}

std::string Print(const std::vector<Group>& groups, bool configured) {
  constexpr std::array kFamilies = {"pointwise", "row",     "matvec", "product",
                                    "attention", "scatter", "stack",  "marker"};
  std::string text;
  for (const Group& group : groups) {
    text += Format("{}:{} | reads{} | writes{}{}\n", kFamilies[static_cast<size_t>(group.family)],
                   List(group.nodes), List(group.inputs), List(group.outputs),
                   configured && group.HasKernel() ? " | " + Print(group.config) : "");
  }
  return text;
}

}  // namespace tosavk::compiler
