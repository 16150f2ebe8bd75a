// An artifact that no file can hold: a graph with symbolic sizes, whose weights stay where they lie.
#pragma once

#include <functional>
#include <optional>

#include "base/constant_cache.h"
#include "base/result.h"
#include "tosa/graph.h"
#include "tosavk/accelerator.h"

namespace tosavk::backend {

class GraphSource final : public ByteSource {
 public:
  uint64_t Size() const override { return 0; }
  Result<> ReadAt(uint64_t /*offset*/, std::span<std::byte> /*out*/) const override {
    return Fail(ErrorCode::kUnsupported, "a graph with symbolic sizes has no bytes");
  }

  // Compiling adds guards to a graph's ShapeEnv, so each compilation needs a new graph. A load asks for one,
  // and the tuner for many, on several threads at once.
  std::function<Result<tosa::Graph>()> make;
  // In place of the artifact's. With none, the least one under which the graph is valid.
  std::optional<TargetWords> target;
  std::shared_ptr<ConstantCache> constants;  // As in tosa::SharedSource.
};

}  // namespace tosavk::backend
