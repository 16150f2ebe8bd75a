#include "backend/model.h"

#include <map>

#include "base/guard.h"
#include "base/result.h"
#include "tosa/foreign.h"
#include "tosa/operators.h"
#include "tosa/reader.h"
#include "tosa/verifier.h"
#include "tosa/weights.h"
#include "tosavk/file.h"

namespace tosavk {
namespace {

Result<tosa::Graph> ReadGraph(const ByteSource& file, const ProgramLimits& limits) {
  return tosa::Read(TRY(tosa::ReadBytes(file, limits)), limits);
}

struct Checked {
  tosa::Graph graph;
  std::vector<Error> errors;
};

Result<Checked> ReadAndVerify(const ByteSource& file, const std::optional<TargetWords>& words,
                              const ProgramLimits& limits,
                              std::span<const std::span<const std::byte>> weights = {}) {
  std::optional<tosa::Target> target;
  if (words) target = TRY(tosa::FromWords(*words));
  Checked checked{TRY(ReadGraph(file, limits))};
  TRY(tosa::BindWeights(checked.graph, weights));
  checked.errors = tosa::Verify(checked.graph, target ? *target : tosa::InferTarget(checked.graph));
  return checked;
}

TensorInfo DescribeTensor(const auto& tensor) {
  return {tensor.name, tensor.type, tensor.shape,
          StorageBytes(tensor.type, static_cast<uint64_t>(tosa::Count(tensor.shape)))};
}

}  // namespace

Result<tosa::Graph> backend::ReadValid(const ByteSource& file, const std::optional<TargetWords>& words,
                                       const ProgramLimits& limits,
                                       std::span<const std::span<const std::byte>> weights) {
  Checked checked = TRY(ReadAndVerify(file, words, limits, weights));
  if (!checked.errors.empty()) return std::unexpected(std::move(checked.errors.front()));
  return std::move(checked.graph);
}

Result<tosa::Graph> backend::ReadArtifact(const ArtifactRef& artifact, const ProgramLimits& limits) {
  TRY(tosa::CheckSize(artifact.payload.Size(), limits));
  if (artifact.format != kTosaFormat) {
    return Fail(ErrorCode::kUnsupported, "the artifact's format is {:#x}, and only TOSA ({:#x}) is accepted",
                artifact.format, kTosaFormat);
  }
  return ReadValid(artifact.payload, artifact.target, limits, artifact.weights);
}

ModelInfo backend::Describe(const tosa::Graph& graph) {
  ModelInfo info{.target = tosa::ToWords(tosa::InferTarget(graph))};
  for (const tosa::ValueId id : graph.blocks[0].inputs)
    info.inputs.push_back(DescribeTensor(graph.values[id]));
  for (const tosa::ValueId id : graph.blocks[0].outputs)
    info.outputs.push_back(DescribeTensor(graph.values[id]));
  for (const tosa::Variable& variable : graph.variables) info.variables.push_back(DescribeTensor(variable));
  for (const tosa::Value& value : graph.values) info.constant_bytes += value.data.size();
  std::map<std::string_view, uint64_t> counts;
  for (const tosa::Block& block : graph.blocks) {
    for (const tosa::Operator& op : block.operators) ++counts[tosa::Info(op.op).name];
  }
  for (const auto& [name, count] : counts) info.operators.push_back({std::string(name), count});
  return info;
}

Result<> RefuseOtherFormats(const ByteSource& file) {
  return Guard([&]() -> Result<> {
    std::vector<std::byte> head(std::min<uint64_t>(file.Size(), tosa::kHeadBytes));
    TRY(file.ReadAt(0, head));
    return tosa::RefuseForeign(head);
  });
}

Result<TargetWords> InferTarget(const ByteSource& file, const ProgramLimits& limits) {
  return Guard([&]() -> Result<TargetWords> {
    return tosa::ToWords(tosa::InferTarget(TRY(ReadGraph(file, limits))));
  });
}

Result<ModelInfo> DescribeModel(const ByteSource& file, const std::optional<TargetWords>& target,
                                const ProgramLimits& limits) {
  return Guard([&]() -> Result<ModelInfo> {
    return backend::Describe(TRY(backend::ReadValid(file, target, limits)));
  });
}

std::vector<Error> CheckModel(const ByteSource& file, const std::optional<TargetWords>& target,
                              const ProgramLimits& limits) {
  auto checked = Guard([&] { return ReadAndVerify(file, target, limits); });
  return checked ? std::move(checked->errors) : std::vector{std::move(checked.error())};
}

}  // namespace tosavk
