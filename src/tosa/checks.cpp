#include "tosa/checks.h"

#include "base/result.h"
#include "tosa/marks.h"

namespace tosavk::tosa {
namespace {

constexpr std::string_view kMark = "tosavk-overflow:", kForm = "1:float16";  // 1 is the version.

}  // namespace

void MarkOverflowAsError(Graph& graph) {
  Marker(graph).Add(graph.blocks[0].outputs[0], Format("{}{}", kMark, kForm));
}

Result<bool> OverflowIsError(const Graph& graph) {
  for (const Operator& op : graph.blocks[0].operators) {
    if (op.op != Op::kIdentity || !op.location.starts_with(kMark)) continue;
    if (std::string_view(op.location).substr(kMark.size()) == kForm) return true;
    return Fail(ErrorCode::kUnsupported, "the graph has the mark {}, which this release does not know",
                Quote(op.location));
  }
  return false;
}

}  // namespace tosavk::tosa
