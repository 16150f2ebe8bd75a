#include "tosa/weights.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>
#include <set>

#include "base/large_bytes.h"
#include "base/result.h"
#include "tosa/marks.h"
#include "tosa/operators.h"
#include "tosa/reader.h"

namespace tosavk::tosa {
namespace {

// "tosavk-weight:1:0badf00d", where 1 is the version of the pairing, and the rest a CRC-32.
constexpr std::string_view kMark = "tosavk-weight:", kVersion = "1:";

// Each weight costs a binding in every run, so small constants stay in the graph while it can still fit the
// frame of 512 KiB that guests have.
constexpr uint64_t kLargeBytes = 16 << 10, kLeastBytes = 256, kMostKeptBytes = 192 << 10;
// Half of the inputs that a graph may have.
constexpr size_t kMaxWeights = 2048;

// For each value, how often the entry block reads it as data. Negative if it is used in any other way, such
// as where TOSA wants a constant.
std::vector<int64_t> CountDataUses(const Graph& graph) {
  std::vector<int64_t> uses(graph.values.size());
  for (const Block& block : graph.blocks) {
    for (const ValueId id : block.outputs) uses[id] = INT64_MIN;
    for (const Operator& op : block.operators) {
      const std::span<const Operand> operands = Info(op.op).inputs;
      for (size_t i = 0; const ValueId id : op.inputs) {
        const bool is_data = (i >= operands.size() || operands[i].role == Role::kData) &&
                             graph.values[id].type != DType::kShape && &block == graph.blocks.data();
        uses[id] = is_data ? uses[id] + 1 : INT64_MIN;
        ++i;
      }
    }
  }
  return uses;
}

std::vector<std::byte> Transposed(const Value& from, const std::vector<int32_t>& order,
                                  const std::vector<int64_t>& shape) {
  const size_t width = StorageBytes(from.type, 1);
  std::vector<size_t> steps, position(shape.size());
  for (const int32_t axis : order)
    steps.push_back(width * static_cast<size_t>(Product(std::span(from.shape).subspan(axis + 1)).Pin()));
  std::vector<std::byte> bytes = LargeBytes(from.data.size());
  for (size_t to = 0, at = 0; to < bytes.size(); to += width) {
    std::memcpy(&bytes[to], &from.data[at], width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      at += steps[axis];
      if (++position[axis] < static_cast<size_t>(shape[axis])) break;
      at -= steps[axis] * std::exchange(position[axis], 0);
    }
  }
  return bytes;
}

// A constant is rearranged once, at load, but an input would be in every run.
void FoldLayouts(Graph& graph) {
  const std::vector<int64_t> uses = CountDataUses(graph);
  std::vector<Operator> kept;
  for (Operator& op : graph.blocks[0].operators) {
    const bool folds = (op.op == Op::kReshape || op.op == Op::kTranspose) && uses[op.inputs[0]] == 1 &&
                       uses[op.outputs[0]] > 0 && !graph.values[op.inputs[0]].data.empty() &&
                       StorageBits(graph.values[op.inputs[0]].type) % 8 == 0;
    if (!folds) {
      kept.push_back(std::move(op));
      continue;
    }
    const Value& from = graph.values[op.inputs[0]];
    Value& to = graph.values[op.outputs[0]];
    to.data = from.data;
    if (op.op == Op::kReshape) continue;
    const auto bytes =
        std::make_shared<const std::vector<std::byte>>(Transposed(from, op.attributes.perms, Pin(to.shape)));
    to.data = *bytes;
    graph.storage.push_back(bytes);
  }
  graph.blocks[0].operators = std::move(kept);
}

}  // namespace

std::vector<ValueId> ChooseWeights(const Graph& graph) {
  const std::vector<int64_t> uses = CountDataUses(graph);
  const auto size = [&](ValueId id) { return graph.values[id].data.size(); };
  std::vector<ValueId> ids;
  uint64_t kept_bytes = 0;
  for (ValueId id = 0; id < uses.size(); ++id) {
    if (uses[id]) kept_bytes += size(id);
    if (uses[id] > 0 && size(id) >= kLeastBytes) ids.push_back(id);
  }
  std::ranges::stable_sort(ids, std::greater(), size);
  size_t count = 0;
  while (count < std::min(ids.size(), kMaxWeights) &&
         (size(ids[count]) >= kLargeBytes || kept_bytes > kMostKeptBytes))
    kept_bytes -= size(ids[count++]);
  ids.resize(count);
  std::ranges::sort(ids);
  return ids;
}

Weights SplitWeights(Graph& graph, uint32_t (*checksum)(std::span<const std::byte>)) {
  FoldLayouts(graph);
  Marker marker(graph);
  Block& main = graph.blocks[0];
  Weights weights;
  for (const ValueId id : ChooseWeights(graph)) {
    Value& weight = graph.values[id];
    // The name is a key in JSON, where a model's own bytes may not fit.
    weight.name = marker.Unique(Format("weight_{}", weights.size()));
    weights.push_back(std::exchange(weight.data, {}));
    main.inputs.push_back(id);
    marker.Add(id, Format("{}{}{:08x}", kMark, kVersion, checksum(weights.back())));
  }
  return weights;
}

Result<std::vector<uint32_t>> ReadWeightMarks(const Graph& graph) {
  const Block& main = graph.blocks[0];
  std::map<ValueId, uint32_t> marked;
  for (const Operator& op : main.operators) {
    if (op.op != Op::kIdentity || !op.location.starts_with(kMark)) continue;
    const std::string_view text = std::string_view(op.location).substr(kMark.size());
    if (!text.starts_with(kVersion) || text.size() != kVersion.size() + 8 ||
        std::from_chars(&text[kVersion.size()], std::to_address(text.end()), marked[op.inputs[0]], 16).ptr !=
            std::to_address(text.end())) {
      return Fail(ErrorCode::kUnsupported, "tensor {} has the mark {}, which this release does not know",
                  Quote(graph.values[op.inputs[0]].name), Quote(op.location));
    }
  }
  std::vector<uint32_t> checksums;
  for (const ValueId id : std::span(main.inputs).last(std::min(marked.size(), main.inputs.size()))) {
    if (marked.contains(id)) checksums.push_back(marked[id]);
  }
  if (checksums.size() == marked.size()) return checksums;
  return Fail(ErrorCode::kInvalidArgument, "the tensors that are marked as weights are not the last inputs");
}

Weights UnbindWeights(Graph& graph, const ConstantCache& cache) {
  const std::vector<int64_t> uses = CountDataUses(graph);
  std::vector<ValueId> ids;
  for (ValueId id = 0; id < uses.size(); ++id) {
    if (uses[id] != 0 && cache.Holds(graph.values[id].data)) ids.push_back(id);
  }
  std::ranges::stable_sort(ids, std::greater(), [&](ValueId id) { return graph.values[id].data.size(); });
  std::vector<ValueId>& inputs = graph.blocks[0].inputs;
  Weights weights;
  for (const ValueId id : ids) {
    if (inputs.size() >= kMaxNames) break;
    inputs.push_back(id);
    weights.push_back(std::exchange(graph.values[id].data, {}));
  }
  return weights;
}

Result<> BindWeights(Graph& graph, std::span<const std::span<const std::byte>> weights) {
  std::vector<ValueId>& inputs = graph.blocks[0].inputs;
  if (weights.size() > inputs.size())
    return Fail(ErrorCode::kInvalidArgument, "{} weights are given for {} inputs", weights.size(),
                inputs.size());
  for (size_t i = 0; const ValueId id : std::span(inputs).last(weights.size())) {
    Value& value = graph.values[id];
    const uint64_t bytes = StorageBytes(value.type, static_cast<uint64_t>(Count(value.shape).Pin()));
    if (weights[i].size() != bytes) {
      return Fail(ErrorCode::kInvalidArgument, "the weight {} has {} bytes, not {}", Quote(value.name), bytes,
                  weights[i].size());
    }
    value.data = weights[i++];
  }
  inputs.resize(inputs.size() - weights.size());
  return {};
}

}  // namespace tosavk::tosa
