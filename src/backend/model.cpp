#include "backend/model.h"

#include <map>

#include "backend/graph_source.h"
#include "base/element_count.h"
#include "base/guard.h"
#include "base/result.h"
#include "compiler/failure.h"
#include "tosa/foreign.h"
#include "tosa/operators.h"
#include "tosa/reader.h"
#include "tosa/verifier.h"
#include "tosa/weights.h"
#include "tosavk/file.h"

namespace tosavk {
namespace {

// What the reader checks in a file.
Result<> CheckLimits(const tosa::Graph& graph, const ProgramLimits& limits) {
  uint64_t operators = std::ranges::count_if(graph.values, &tosa::Value::IsConstant);
  for (const tosa::Block& block : graph.blocks) operators += block.operators.size();
  TRY(compiler::Within(operators, limits.max_operators, "operators", "max_operators"));
  std::vector<tosa::BlockId> level = {0};
  for (uint64_t depth = 0; !level.empty(); ++depth) {
    TRY(compiler::Within(depth, limits.max_nesting, "nested blocks", "max_nesting"));
    for (const tosa::BlockId id : std::exchange(level, {})) {
      for (const tosa::Operator& op : graph.blocks[id].operators) {
        const tosa::Attributes& of = op.attributes;
        if (op.op == tosa::Op::kCondIf) level.insert(level.end(), {of.then_block, of.else_block});
        if (op.op == tosa::Op::kWhileLoop) level.insert(level.end(), {of.cond_block, of.body_block});
      }
    }
  }
  return {};
}

Result<tosa::Graph> ReadGraph(const ByteSource& file, const ProgramLimits& limits) {
  const auto* source = dynamic_cast<const backend::GraphSource*>(&file);
  if (!source) return tosa::Read(TRY(tosa::ReadBytes(file, limits)), limits);
  tosa::Graph graph = TRY(source->make());
  TRY(CheckLimits(graph, limits));
  return graph;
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

TensorInfo InfoOf(const auto& tensor) {
  return backend::DescribeTensor(tensor.name, tensor.type, Unguarded(tensor.shape));
}

}  // namespace

Result<tosa::Graph> backend::ReadValid(const ByteSource& file, const std::optional<TargetWords>& words,
                                       const ProgramLimits& limits,
                                       std::span<const std::span<const std::byte>> weights) {
  Checked checked = TRY(ReadAndVerify(file, words, limits, weights));
  if (!checked.errors.empty()) return std::unexpected(std::move(checked.errors.front()));
  return std::move(checked.graph);
}

Result<> backend::CheckArtifact(const ArtifactRef& artifact, const ProgramLimits& limits) {
  TRY(tosa::CheckSize(artifact.payload.Size(), limits));
  if (artifact.format != kTosaFormat) {
    return Fail(ErrorCode::kUnsupported, "the artifact's format is {:#x}, and only TOSA ({:#x}) is accepted",
                artifact.format, kTosaFormat);
  }
  return {};
}

Result<tosa::Graph> backend::ReadArtifact(const ArtifactRef& artifact, const ProgramLimits& limits) {
  TRY(CheckArtifact(artifact, limits));
  const auto* source = dynamic_cast<const GraphSource*>(&artifact.payload);
  return ReadValid(artifact.payload, source ? source->target : artifact.target, limits, artifact.weights);
}

ConstantCache* backend::ConstantsOf(const ArtifactRef& artifact) {
  if (const auto* file = dynamic_cast<const tosa::SharedSource*>(&artifact.payload))
    return file->constants.get();
  const auto* graph = dynamic_cast<const GraphSource*>(&artifact.payload);
  return graph ? graph->constants.get() : nullptr;
}

TensorInfo backend::DescribeTensor(std::string name, DType type, std::vector<int64_t> shape) {
  const uint64_t bytes = StorageBytes(type, ElementCount(shape));
  return {std::move(name), type, std::move(shape), bytes};
}

ModelInfo backend::Describe(const tosa::Graph& graph) {
  ModelInfo info{.target = tosa::ToWords(tosa::InferTarget(graph))};
  for (const tosa::ValueId id : graph.blocks[0].inputs) info.inputs.push_back(InfoOf(graph.values[id]));
  for (const tosa::ValueId id : graph.blocks[0].outputs) info.outputs.push_back(InfoOf(graph.values[id]));
  for (const tosa::Variable& variable : graph.variables) info.variables.push_back(InfoOf(variable));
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
