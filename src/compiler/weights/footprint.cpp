#include "compiler/weights/footprint.h"

#include <algorithm>

namespace tosavk::compiler {
namespace {

// Past this many instructions for each element, reading the result is cheaper than any saving of memory.
constexpr int64_t kMostInstructions = 32;
// Bounds the work and the recursion of the pass.
constexpr int64_t kMostNodes = 2048;

// Less growth than this is not worth slower kernels.
constexpr double kLeastExpansion = 1.25;

}  // namespace

double Footprint::Bytes() const {
  double total = 0;
  for (const auto& [id, bytes] : sources) total += bytes;
  return total;
}

const Footprint& Footprints::Of(NodeId id) {
  // In order, so that a long chain needs no recursion.
  for (; measured_ <= id; ++measured_) {
    if (b_[measured_].IsStatic()) known_.emplace(measured_, Measure(measured_));
  }
  return known_.at(id);
}

bool Footprints::Expands(NodeId id) {
  return static_cast<double>(b_[id].Bytes().Typical()) > kLeastExpansion * Of(id).Bytes();
}

Footprint Footprints::Measure(NodeId id) const {
  const Node& node = b_[id];
  const Footprint stored{.sources = {{id, static_cast<double>(node.Bytes().Typical())}}};
  if (node.Is<ir::Literal, ir::Iota>()) return {};
  if (!node.Is<ir::Map, ir::View, ir::Pad, ir::Concat, ir::Gather>()) return stored;

  Footprint all{.nodes = 1, .computed = !node.Is<ir::View, ir::Pad>()};
  for (const NodeId operand : node.operands) {
    const Footprint& part = known_.at(operand);
    for (const auto& [source, bytes] : part.sources)
      all.sources[source] = std::max(all.sources[source], bytes);
    // Operands that are made alike will be joined, and so computed once.
    all.instructions = node.Is<ir::Concat>() ? std::max(all.instructions, part.instructions)
                                             : all.instructions + part.instructions;
    all.nodes += part.nodes;
    all.computed |= part.computed;
    all.forks |= part.forks || (b_.Uses(operand) > 1 && !part.sources.empty());
    if (all.nodes + std::ssize(all.sources) > kMostNodes) return stored;
  }
  if (const auto* map = node.If<ir::Map>()) all.instructions += Info(map->op).instructions;
  if (all.instructions > kMostInstructions) return stored;

  if (const View* view = node.If<View>()) {
    const Node& source = b_[node.operands[0]];
    const double share =
        static_cast<double>(view->Distinct().Count().Typical()) / static_cast<double>(source.count.Typical());
    for (auto& [tensor, bytes] : all.sources) bytes *= std::min(share, 1.0);
  }
  if (!all.computed && !all.sources.empty()) all.sources = {{id, all.Bytes()}};
  return all;
}

}  // namespace tosavk::compiler
