// The rows that the first element of each output reads suggest a patch. The index algebra then proves, for
// all elements at once, that each reads only the rows of its own patch.
#include "compiler/group/patch.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "compiler/emit/source_index.h"

namespace tosavk::compiler {
namespace {

// Each takes an accumulator, and a load in flight.
constexpr int64_t kMostRows = 8;

// Follows an element of an output back to the product.
class RowTracer {
 public:
  RowTracer(const Program& program, const Group& group) : program_(program), product_(group.first) {
    after_ = {product_};
    for (const NodeId id : group.nodes) {
      if (std::ranges::any_of(program[id].operands, [&](NodeId x) { return after_.contains(x); }))
        after_.insert(id);
    }
  }

  IndexPool pool;

  // Empty if they cannot be told.
  std::set<Index> RowsOf(NodeId output, const Index& element) {
    rows_.clear();
    seen_.clear();
    return Trace(output, element) ? rows_ : std::set<Index>();
  }

 private:
  bool Trace(NodeId id, const Index& index) {
    if (!after_.contains(id) || !seen_.emplace(id, index).second) return true;
    if (id == product_) return rows_.insert(index), std::ssize(rows_) <= kMostRows;
    const Node& node = program_[id];
    const auto follows = [&](NodeId operand) { return Trace(operand, index); };
    if (node.Is<ir::Map, ir::Copy>()) return std::ranges::all_of(node.operands, follows);
    if (node.Is<ir::Store, ir::Scatter>()) {
      const NodeId value = StoredValue(node);
      return std::ranges::all_of(node.operands,
                                 [&](NodeId x) { return x == value ? follows(x) : !after_.contains(x); });
    }
    if (const View* view = node.If<View>()) return TraceView(*view, node.operands[0], index);
    if (node.Is<ir::Concat>()) return TraceConcat(node, index);
    return node.Is<ir::SerialReduce>() && TraceTerms(node, index);
  }

  bool TraceView(const View& view, NodeId source, const Index& index) {
    if (std::ranges::any_of(view.axes, &View::Axis::reversed)) return false;
    return Trace(source, SourceInView(pool, view, index) + view.offset);
  }

  bool TraceConcat(const Node& node, const Index& index) {
    const Size rows = node.As<ir::Concat>().rows, length = node.count / rows;
    const Index column = pool.Mod(index, length);
    Size first = 0;
    for (const NodeId operand : node.operands) {
      const Size size = program_[operand].count / rows;
      if (first <= column.Start() && pool.Max(column) < first + size)
        return Trace(operand, pool.Div(index, length) * size + column.Varying() + (column.Start() - first));
      first += size;
    }
    return false;
  }

  bool TraceTerms(const Node& node, const Index& index) {
    const auto [outer, length, inner] = node.reduction()->domain;
    if (length > kMostRows) return false;
    return std::ranges::all_of(std::views::iota(int64_t{0}, length.Pin()), [&](int64_t term) {
      const Index source = SourceOfTerm(pool, length.Pin(), inner, index, Index() + term);
      return std::ranges::all_of(node.operands, [&](NodeId x) { return Trace(x, source); });
    });
  }

  const Program& program_;
  const NodeId product_;
  std::set<NodeId> after_;  // The product, and what depends on it.
  std::set<Index> rows_;
  std::set<std::pair<NodeId, Index>> seen_;
};

bool Holds(RowTracer& tracer, NodeId output, const Patch& patch, const Patch::Output& share) {
  const Index tile = tracer.pool.Variable("tile", share.patches / patch.stride);
  const Index column = tracer.pool.Variable("column", patch.stride);
  const auto place = [&](int64_t row) { return (tile * patch.rows + row) * patch.stride + column; };
  std::set<Index> own;
  for (int64_t row = 0; row < patch.rows; ++row) own.insert(place(row) + share.first * patch.rows);
  return std::ranges::all_of(std::views::iota(int64_t{0}, share.elements), [&](int64_t row) {
    const std::set<Index> read =
        tracer.RowsOf(output, share.elements == 1 ? tile * patch.stride + column : place(row));
    return !read.empty() && std::ranges::includes(own, read);
  });
}

}  // namespace

std::optional<Patch> FindPatch(const Program& program, const Group& group) {
  RowTracer tracer(program, group);
  std::vector<int64_t> firsts;
  int64_t stride = 0, span = 0;
  for (const NodeId output : group.outputs) {
    const std::set<Index> rows = tracer.RowsOf(output, Index());
    if (rows.empty()) return std::nullopt;
    firsts.push_back(rows.begin()->constant);
    for (const Index& row : rows) stride = std::gcd(stride, row.constant - firsts.back());
    span = std::max(span, rows.rbegin()->constant - firsts.back());
  }
  Patch patch;
  if (stride != 0) patch = {span / stride + 1, stride};
  const int64_t tile = patch.rows * patch.stride, all = group.domain.outer.Pin();
  if (patch.rows > kMostRows || all % tile != 0) return std::nullopt;

  for (size_t i = 0; i < firsts.size(); ++i) {
    const NodeId output = group.outputs[i];
    const Node& node = program[output];
    const int64_t count = (node.WritesBuffer() ? program[StoredValue(node)] : node).count.Pin();
    for (const int64_t elements : {patch.rows, int64_t{1}}) {
      const Patch::Output share{firsts[i] / tile * patch.stride, count / elements, elements};
      if (count % (elements * patch.stride) != 0 || share.first + share.patches > all / patch.rows ||
          !Holds(tracer, output, patch, share))
        continue;
      patch.outputs.push_back(share);
      break;
    }
    if (patch.outputs.size() == i) return std::nullopt;
  }
  return patch;
}

}  // namespace tosavk::compiler
