// The plan:
// 1. Leave out the nodes whose operators or types the importer does not have.
// 2. Number the rest by how often a path to them leaves the device. Those with one number are a group, so no
//    path leaves a group and comes back, and there are as few groups as can be.
// 3. Give each group to the importer. Leave out the nodes that it refuses, and start again at 2.
//
// A group with dynamic sizes cannot be imported before its first run. fallback.h has what happens then.
#include "ort/partition.h"

#include <map>
#include <ranges>

#include "onnx/table.h"
#include "ort/writer.h"

namespace tosavk::ort {
namespace {

// A group is one ONNX file, and becomes one TOSA graph. Each must stay under 2 GiB.
constexpr uint64_t kMaxGroupBytes = uint64_t{1} << 30;
// Each round may import the whole graph.
constexpr int kMaxRounds = 32;

using Group = std::vector<size_t>;  // Indices of vertices, in order.

const onnx::Operator* RowOf(Ort::ConstNode node) {
  const std::string domain = node.GetDomain();
  return onnx::FindOperator(domain.empty() ? node.GetOperatorType() : domain + "." + node.GetOperatorType());
}

// Sequences and optional values have no type here, and are for the importer to judge.
bool HasForeignType(Ort::ConstValueInfo value) {
  const Ort::ConstTensorTypeAndShapeInfo type = TensorTypeOf(value);
  return type && TypeOf(type.GetElementType()) == DType::kUnknown;
}

// Whether it can be an input or an output of a model.
bool CanBePort(Ort::ConstValueInfo value) {
  const Ort::ConstTensorTypeAndShapeInfo type = TensorTypeOf(value);
  const DType dtype = type ? TypeOf(type.GetElementType()) : DType::kUnknown;
  return dtype != DType::kUnknown && dtype != DType::kFp64 && StorageBits(dtype) != 4;
}

bool IsExcluded(Ort::ConstNode node, const Settings& settings) {
  if (!settings.fuses_captures && !node.GetImplicitInputs().empty()) return true;
  return settings.excluded.contains(node.GetOperatorType()) || settings.excluded.contains(LabelOf(node));
}

class Partitioner {
 public:
  Partitioner(Ort::ConstGraph graph, const Settings& settings) : graph_(graph), settings_(settings) {
    for (const Ort::ConstNode& node : graph.GetNodes()) AddVertex(node);
    for (const Ort::ConstValueInfo& output : graph.GetOutputs()) edges_[output.GetName()].is_output = true;
  }

  std::vector<Claim> Run() {
    // Nested graphs come before their node does, which can no longer be taken whole once they have parts.
    const Ort::ConstNode parent = graph_.GetParentNode();
    if (parent && RowOf(parent) && !IsExcluded(parent, settings_) &&
        std::ranges::all_of(vertices_, &Vertex::is_taken))
      return {};
    std::map<Group, Claim> claims;
    for (int round = 0, refused = 1; refused > 0 && round < kMaxRounds; ++round) {
      refused = 0;
      std::map<Group, Claim> earlier = std::exchange(claims, {});
      const std::vector<Group> groups = FindGroups();
      std::erase_if(earlier, [&](const auto& entry) { return !std::ranges::contains(groups, entry.first); });
      for (const Group& group : groups) {
        if (auto kept = earlier.extract(group)) {
          claims.insert(std::move(kept));
        } else if (std::optional<Claim> claim = Try(group)) {
          claims.emplace(group, *std::move(claim));
        } else {
          ++refused;
        }
      }
    }
    std::vector<Claim> all;
    for (Claim& claim : std::views::values(claims)) all.push_back(std::move(claim));
    return all;
  }

 private:
  // A value that is not a constant.
  struct Edge {
    Ort::ConstValueInfo value;
    std::optional<size_t> producer;
    std::vector<size_t> consumers;
    bool is_output = false;
  };

  struct Vertex {
    Ort::ConstNode node;
    std::vector<const Edge*> inputs, outputs;
    Values constants;
    std::vector<std::string> labels;  // Quoted. Its own, and those of the nodes in its nested graphs.
    uint64_t bytes = 0;               // Of its constants, and of those behind inputs that follow from them.
    bool is_constant = true;          // Whether it follows from constants alone.
    bool has_product = false;
    bool is_taken = true;
  };

  void AddVertex(Ort::ConstNode node) {
    const size_t index = vertices_.size();
    Vertex& vertex = vertices_.emplace_back(node);
    VisitNested(node, [&](Ort::ConstNode inner) {
      const onnx::Operator* row = RowOf(inner);
      vertex.labels.push_back(Quote(LabelOf(inner)));
      vertex.has_product |= row && onnx::IsProduct(*row);
      vertex.is_taken &= row && inner.GetEpName().empty() && !IsExcluded(inner, settings_) &&
                         std::ranges::none_of(ReadBy(inner), HasForeignType) &&
                         std::ranges::none_of(WrittenBy(inner), HasForeignType);
    });
    for (const Ort::ConstValueInfo& value : ReadBy(node)) {
      if (value.IsConstantInitializer()) {
        vertex.constants.push_back(value);
        if (vertex.is_taken) vertex.bytes += ViewOf(InitializerOf(value)).data.size();
        continue;
      }
      Edge& edge = edges_[value.GetName()];
      edge.value = value;
      edge.consumers.push_back(index);
      vertex.inputs.push_back(&edge);
      const bool is_constant = edge.producer && vertices_[*edge.producer].is_constant;
      if (is_constant)
        vertex.bytes = std::min(vertex.bytes + vertices_[*edge.producer].bytes, kMaxGroupBytes);
      vertex.is_constant &= is_constant;
    }
    for (const Ort::ConstValueInfo& value : WrittenBy(node))
      vertex.outputs.push_back(&(edges_[value.GetName()] = {value, index}));
  }

  // With it go all that are joined to it by values that cannot pass between parts.
  void LeaveOut(size_t first) {
    for (std::vector<size_t> stack{first}; !stack.empty();) {
      Vertex& vertex = vertices_[stack.back()];
      stack.pop_back();
      if (!std::exchange(vertex.is_taken, false)) continue;
      for (const auto* edges : {&vertex.inputs, &vertex.outputs}) {
        for (const Edge* edge : *edges) {
          if (CanBePort(edge->value)) continue;
          if (edge->producer) stack.push_back(*edge->producer);
          stack.insert(stack.end(), edge->consumers.begin(), edge->consumers.end());
        }
      }
    }
  }

  // A node that is left out runs before the group with its number.
  std::vector<size_t> NumberVertices() const {
    std::vector<size_t> numbers(vertices_.size());
    std::map<size_t, uint64_t> bytes;
    for (size_t i = 0; i < vertices_.size(); ++i) {
      const Vertex& vertex = vertices_[i];
      for (const Edge* input : vertex.inputs) {
        if (!input->producer) continue;
        const bool leaves = vertices_[*input->producer].is_taken && !vertex.is_taken;
        numbers[i] = std::max(numbers[i], numbers[*input->producer] + leaves);
      }
      if (!vertex.is_taken || vertex.is_constant) continue;
      while (bytes[numbers[i]] > 0 && bytes[numbers[i]] + vertex.bytes > kMaxGroupBytes) ++numbers[i];
      bytes[numbers[i]] += vertex.bytes;
    }
    // A weight that is dequantized or transposed stays a constant only in the group that reads it.
    for (size_t i = vertices_.size(); i-- > 0;) {
      if (!vertices_[i].is_taken || !vertices_[i].is_constant) continue;
      size_t latest = SIZE_MAX;
      for (const Edge* output : vertices_[i].outputs) {
        for (const size_t reader : output->consumers)
          latest = std::min(latest, numbers[reader] - !vertices_[reader].is_taken);
      }
      if (latest != SIZE_MAX) numbers[i] = latest;
    }
    return numbers;
  }

  // Less than this would not repay the trip to the device.
  bool IsWorthwhile(const Group& group) const {
    return 2 * group.size() >= vertices_.size() ||
           std::ranges::any_of(group, [&](size_t i) { return vertices_[i].has_product; });
  }

  std::vector<Group> FindGroups() const {
    const std::vector<size_t> numbers = NumberVertices();
    std::map<size_t, Group> by_number;
    for (size_t i = 0; i < vertices_.size(); ++i) {
      if (vertices_[i].is_taken) by_number[numbers[i]].push_back(i);
    }
    std::vector<Group> groups;
    for (Group& group : std::views::values(by_number)) {
      if (IsWorthwhile(group)) groups.push_back(std::move(group));
    }
    return groups;
  }

  // Nothing if it has had to leave out a node, since its value could not be a port.
  std::optional<Subgraph> CutOut(const Group& group) {
    const auto is_inside = [&](size_t i) { return std::ranges::binary_search(group, i); };
    Subgraph subgraph;
    std::set<std::string> seen;
    bool is_whole = true;
    for (const size_t i : group) {
      const auto add_port = [&](Values& ports, Ort::ConstValueInfo value) {
        if (seen.insert(value.GetName()).second) ports.push_back(value);
        if (CanBePort(value)) return;
        LeaveOut(i);
        is_whole = false;
      };
      subgraph.nodes.push_back(vertices_[i].node);
      for (const Ort::ConstValueInfo& constant : vertices_[i].constants) {
        if (seen.insert(constant.GetName()).second) subgraph.constants.push_back(constant);
      }
      for (const Edge* edge : vertices_[i].inputs) {
        if (!edge->producer || !is_inside(*edge->producer)) add_port(subgraph.inputs, edge->value);
      }
      for (const Edge* edge : vertices_[i].outputs) {
        if (edge->is_output || !std::ranges::all_of(edge->consumers, is_inside))
          add_port(subgraph.outputs, edge->value);
      }
    }
    return is_whole ? std::optional(std::move(subgraph)) : std::nullopt;
  }

  Result<Claim> Import(const Subgraph& subgraph) const try {
    tosa::SharedSource file;
    file.bytes = WriteModel(graph_, subgraph);
    Model model = TRY(Model::Read(file, {.dtype = settings_.dtype}));
    return Claim{subgraph.nodes, file.bytes, std::move(model)};
  } catch (const Ort::Exception& error) {
    return Fail(ErrorCode::kUnsupported, "{}", error.what());
  }

  // If it gives nothing, it has left out some of the group.
  std::optional<Claim> Try(const Group& group) {
    const std::optional<Subgraph> subgraph = CutOut(group);
    if (!subgraph) return std::nullopt;
    Result<Claim> claim = Import(*subgraph);
    if (claim) return *std::move(claim);
    settings_.Log(ORT_LOGGING_LEVEL_INFO, "left to ONNX Runtime: " + claim.error().message);
    const std::vector<std::string> refused = RefusedLabels(claim.error());
    Group named = group;
    std::erase_if(named, [&](size_t i) {
      return std::ranges::find_first_of(vertices_[i].labels, refused) == vertices_[i].labels.end();
    });
    for (const size_t i : named.empty() ? group : named) LeaveOut(i);
    return std::nullopt;
  }

  Ort::ConstGraph graph_;
  const Settings& settings_;
  std::vector<Vertex> vertices_;  // In running order.
  std::unordered_map<std::string, Edge> edges_;
};

}  // namespace

std::vector<Claim> Partition(Ort::ConstGraph graph, const Settings& settings) {
  return Partitioner(graph, settings).Run();
}

}  // namespace tosavk::ort
