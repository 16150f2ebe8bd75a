#include "session/imported_graph.h"

#include "base/guard.h"
#include "base/result.h"
#include "tosa/writer.h"

namespace tosavk {

ImportedGraph::ImportedGraph(const tosa::Graph& rest, tosa::Weights weights,
                             const std::shared_ptr<ConstantCache>& constants, bool keeps_cache,
                             const ProgramLimits& limits)
    : limits_(limits), weights_(std::move(weights)) {
  rest_.bytes = tosa::Share(tosa::Write(rest));
  if (keeps_cache) {
    rest_.constants = constants;
  } else {
    extracted_ = constants->Extract(weights_);
    std::ranges::transform(extracted_, weights_.begin(), &Blob::bytes);
  }
}

Result<std::span<const std::byte>> ImportedGraph::WholeFile() const {
  return Guard([&]() -> Result<std::span<const std::byte>> {
    const std::lock_guard lock(mutex_);
    if (whole_) return *whole_;
    tosa::Graph graph = TRY(tosa::Read(rest_.bytes, limits_));
    TRY(tosa::BindWeights(graph, weights_));
    const tosa::SharedBytes whole = tosa::Share(tosa::Write(graph));
    // The limits count constants, so they may refuse this file though they took the other.
    TRY(tosa::Read(whole, limits_));
    whole_ = whole;
    return *whole_;
  });
}

uint64_t ImportedGraph::Size() const { return WholeFile().value_or(*rest_.bytes).size(); }

Result<> ImportedGraph::ReadAt(uint64_t offset, std::span<std::byte> out) const {
  return SpanSource(TRY(WholeFile())).ReadAt(offset, out);
}

}  // namespace tosavk
