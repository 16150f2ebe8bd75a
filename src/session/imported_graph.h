// The TOSA graph of an ONNX model at one shape. Its weights stay where the importer left them, and go to the
// backend by reference. They are copied into one file only if a caller asks for that.
#pragma once

#include <mutex>

#include "base/constant_cache.h"
#include "tosa/reader.h"
#include "tosa/weights.h"
#include "tosavk/model_file.h"

namespace tosavk {

// As a source, it is the whole file.
class ImportedGraph final : public ByteSource {
 public:
  // `weights` are the last inputs of `rest`, and `constants` holds them. With `keeps_cache`, loads use the
  // cache too. Without, the graph keeps only what it needs of it.
  ImportedGraph(const tosa::Graph& rest, tosa::Weights weights,
                const std::shared_ptr<ConstantCache>& constants, bool keeps_cache,
                const ProgramLimits& limits);

  // A file whose last inputs are `weights`.
  const ByteSource& rest() const { return rest_; }
  const tosa::Weights& weights() const { return weights_; }

  // Valid while this is.
  Result<std::span<const std::byte>> WholeFile() const;
  // If the file cannot be made, this is that of `rest`, and reading gives the cause.
  uint64_t Size() const override;
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override;

 private:
  const ProgramLimits limits_;
  tosa::SharedSource rest_;
  tosa::Weights weights_;
  std::vector<Blob> extracted_;

  mutable std::mutex mutex_;
  mutable tosa::SharedBytes whole_;  // Null until it is asked for.
};

}  // namespace tosavk
