#include "onnx/file/order.h"

#include <set>
#include <unordered_map>

#include "onnx/refusal.h"

namespace tosavk::onnx {
namespace {

constexpr size_t kGiven = SIZE_MAX;  // The definer of an input or an initializer.

std::unordered_map<std::string_view, size_t> Definers(const Graph& graph) {
  std::unordered_map<std::string_view, size_t> definers;
  const auto define = [&](const std::string& name, size_t definer) {
    if (!name.empty() && !definers.emplace(name, definer).second) Invalid("{} is defined twice", Quote(name));
  };
  for (const Declaration& input : graph.inputs) define(input.name, kGiven);
  for (const Tensor& tensor : graph.initializers) definers.emplace(tensor.name, kGiven);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) define(name, index);
  }
  return definers;
}

}  // namespace

std::vector<std::string_view> NamesUsedBy(const Node& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    if (const auto& graph = attribute.graph)
      names.insert(names.end(), graph->captures.begin(), graph->captures.end());
  }
  return names;
}

// Two depth-first searches: one from the outputs finds the live nodes, and one from each of those in turn
// orders them, which keeps the order of a file that had a good one.
void Order(Graph& graph) {
  const auto definers = Definers(graph);
  enum class Mark : uint8_t { kNew, kOpen, kDone };
  std::vector<Mark> marks(graph.nodes.size());
  std::vector<size_t> order;
  std::set<std::string_view> captures;

  std::vector<std::pair<size_t, std::vector<std::string_view>>> stack;
  const auto enter = [&](size_t index) {
    marks[index] = Mark::kOpen;
    stack.emplace_back(index, NamesUsedBy(graph.nodes[index]));
  };
  const auto use = [&](std::string_view name) {
    const auto found = definers.find(name);
    if (found == definers.end()) {
      if (!name.empty()) captures.insert(name);
    } else if (found->second != kGiven) {
      if (marks[found->second] == Mark::kOpen) Invalid("the graph has a cycle through {}", Quote(name));
      if (marks[found->second] == Mark::kNew) enter(found->second);
    }
  };
  const auto search = [&] {
    while (!stack.empty()) {
      auto& [index, waiting] = stack.back();
      if (waiting.empty()) {
        marks[index] = Mark::kDone;
        order.push_back(index);
        stack.pop_back();
      } else {
        const std::string_view name = waiting.back();
        waiting.pop_back();
        use(name);
      }
    }
  };

  for (const Declaration& output : graph.outputs) {
    use(output.name);
    search();
  }
  const std::set<size_t> live(order.begin(), order.end());
  order.clear();
  std::ranges::fill(marks, Mark::kNew);
  for (const size_t index : live) {
    if (marks[index] == Mark::kNew) enter(index);
    search();
  }

  graph.captures.assign(captures.begin(), captures.end());
  std::vector<Node> nodes;
  nodes.reserve(order.size());
  for (const size_t index : order) nodes.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(nodes);
}

}  // namespace tosavk::onnx
