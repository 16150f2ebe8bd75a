#include "compiler/ir/builder.h"
#include "compiler/rewrite/rewrite.h"

namespace tosavk::compiler {
namespace {

// Shorter rows fill no sector of memory, and fewer readings do not pay for the copy.
constexpr int64_t kShortestRow = 8, kMostReadings = 4;

NodeId StoreSource(Rewriter& b, Node node) {
  if (!node.Is<ir::Gather>() || node.As<ir::Gather>().domain.inner.Typical() < kShortestRow)
    return b.Add(std::move(node));
  const Node& source = b[node.operands[0]];
  const View* view = source.If<View>();
  if (view && !source.IsStatic() && !view->axes.empty() && view->axes.back().IsStrided() &&
      b.Uses(node.operands[0]) * node.count.Typical() > kMostReadings * source.count.Typical())
    node.operands[0] = b.Copy(node.operands[0], /*alone=*/false);
  return b.Add(std::move(node));
}

}  // namespace

Result<Program> StoreGathered(Program program, const PassContext& context) {
  return Rewriter::Run(std::move(program), context.limits, StoreSource);
}

}  // namespace tosavk::compiler
