#include "compiler/weights/packing.h"

#include "compiler/cost/layout/packed.h"
#include "compiler/cost/workload.h"

namespace tosavk::compiler {
namespace {

// The stored constant whose elements `id` takes, each at most once.
std::optional<NodeId> StoredSource(const Program& program, NodeId id) {
  if (program[id].varies) return std::nullopt;
  if (const View* view = program[id].If<View>()) {
    if (view->Distinct().Count() != view->Count()) return std::nullopt;
    id = program[id].operands[0];
  }
  const Node& node = program[id];
  const bool is_stored = !node.rematerialized && !node.Is<ir::View, ir::Pad, ir::Literal, ir::Iota>();
  return node.IsStatic() && is_stored ? std::optional(id) : std::nullopt;
}

// Reorders the columns of each run, so that a lane's sums are neighbours.
View DealingOf(const Contraction& c) {
  const MatrixShape& fragment = c.tiling->matrix;
  const int64_t threads_per_row = fragment.lanes.sums.along.lanes, run = fragment.lanes.sums.along.run,
                k = c.StoredK().Pin();
  const Size runs = c.batch * c.StoredN() / (c.interleaved * fragment.n);
  return View::Transposed(
      {runs, threads_per_row, c.interleaved * fragment.n / threads_per_row / run, run * k}, {0, 2, 1, 3});
}

View LaneOrderOf(const Contraction& c, const DeviceCaps& caps) {
  const MatrixShape& fragment = c.tiling->matrix;
  const int64_t n = c.StoredN().Pin(), k = c.StoredK().Pin();
  const MatrixLayout& right = fragment.lanes.right;
  const int64_t threads_per_row = right.along.lanes, run = right.along.run;
  const int64_t lines = right.lines.lanes, line_run = right.lines.run;
  const bool direct = c.tiling->feed == Feed::kDirect;
  const int64_t held = fragment.k / threads_per_row,
                fragments = direct ? FragmentsPerVector(fragment, caps) : 1;
  const View::Axis by_line{lines, line_run * k}, in_line{threads_per_row, direct ? fragments * held : run};
  return View{{{c.batch * n / (c.interleaved * fragment.n), c.interleaved * fragment.n * k},
               {k / (fragments * fragment.k), fragments * fragment.k},
               {fragments, held},
               {c.interleaved, fragment.n * k},
               // The lanes.
               right.across ? in_line : by_line,
               right.across ? by_line : in_line,
               // A lane's elements.
               {fragment.n / lines / line_run, lines * line_run * k},
               {line_run, k},
               {held / run, direct ? run : threads_per_row * run},
               {run, 1}}};
}

// The product whose packing all classes share.
Contraction InOneOrder(Contraction whole, Tiling tiling, uint32_t interleaved, const DeviceCaps& caps) {
  tiling.k = tiling.matrix.k * (tiling.feed == Feed::kDirect ? FragmentsPerVector(tiling.matrix, caps) : 1);
  whole.tiling = tiling;
  whole.interleaved = interleaved;
  return whole;
}

}  // namespace

void MarkPackable(Program& program, bool has_one_order) {
  std::vector<bool> needed_as_it_is(program.nodes.size());
  for (size_t id = program.nodes.size(); id-- > 0;) {
    const Node& node = program.nodes[id];
    const bool runs =
        !node.IsStatic() || (needed_as_it_is[id] && (node.rematerialized || node.Is<View, ir::Pad>()));
    for (size_t i = 0; runs && i < node.operands.size(); ++i) {
      if (!node.Is<Contraction>() || i == 0) needed_as_it_is[node.operands[i]] = true;
    }
  }
  for (Node& node : program.nodes) {
    auto* c = std::get_if<Contraction>(&node.op);
    if (!c || node.IsStatic()) continue;
    const std::optional<NodeId> source = StoredSource(program, node.operands[1]);
    c->packable = !c->b_transposed && source && !needed_as_it_is[*source];
    c->has_one_order = c->packable && has_one_order;
  }
}

NodeId Pack(Builder& b, NodeId weights, const Contraction& c, const DeviceCaps& caps) {
  weights = b.Pad(weights, {{c.batch}, {c.n, 0, c.StoredN() - c.n}, {c.k, 0, c.StoredK() - c.k}},
                  b.Literal(b[weights].type, 0));
  return b.Copy(b.Through(b.Through(weights, DealingOf(c)), LaneOrderOf(c, caps)));
}

NodeId ThroughOneOrder(Builder& b, NodeId weights, const Contraction& whole, const Tiling& tiling,
                       const DeviceCaps& caps) {
  const Contraction c =
      InOneOrder(whole, tiling, OneOrderOf(Typical(whole), tiling.matrix).interleaved, caps);
  weights = Pack(b, BeforeCopy(b, weights), c, caps);
  for (const View& order : {LaneOrderOf(c, caps), DealingOf(c)})
    weights = b.Through(weights, order.Canonical().Inverse(order.Count()).value());
  return b.Through(weights, {{{c.batch, c.StoredN() * c.StoredK()}, {c.n, c.StoredK()}, {c.k, 1}}});
}

NodeId PackInOneOrder(Builder& b, NodeId weights, const Contraction& whole, const Contraction& c,
                      const DeviceCaps& caps) {
  const Contraction unsplit = InOneOrder(whole, *c.tiling, c.interleaved, caps);
  const Size columns = c.interleaved * c.tiling->matrix.n, runs = c.StoredN() / columns;
  const NodeId padded =
      b.Lengthen(Pack(b, weights, unsplit, caps), unsplit.StoredK(), c.splits * c.StoredK(), columns);
  return b.Transpose(padded, {whole.batch, runs, c.splits, c.StoredK() * columns}, {0, 2, 1, 3});
}

}  // namespace tosavk::compiler
