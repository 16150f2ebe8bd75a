#include "onnx/stages/inline.h"

#include "onnx/operators/scan.h"
#include "onnx/operators/staged_loop.h"
#include "onnx/table.h"

namespace tosavk::onnx {
namespace {

constexpr char kPrefixEnd = '#';

// Copies a graph with other names. A nested graph that defines one of them anew is renamed alike.
struct Renaming {
  std::map<std::string, std::string> names;
  // Of a function: the attributes of the call, and then the defaults.
  std::vector<Attribute> arguments;

  void Apply(std::string& name) const {
    if (const auto found = names.find(name); found != names.end()) name = found->second;
  }

  Node operator()(Node node) const {
    if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
    for (std::string& name : node.inputs) Apply(name);
    for (std::string& name : node.outputs) Apply(name);
    for (const Attribute& attribute : std::exchange(node.attributes, {})) {
      if (attribute.reference.empty()) {
        node.attributes.push_back(attribute);
        if (attribute.graph)
          node.attributes.back().graph = std::make_shared<const Graph>((*this)(*attribute.graph));
      } else if (const auto given = std::ranges::find(arguments, attribute.reference, &Attribute::name);
                 given != arguments.end()) {
        node.attributes.emplace_back(*given).name = attribute.name;
      }
    }
    return node;
  }

  Graph operator()(Graph graph) const {
    for (Node& node : graph.nodes) node = (*this)(std::move(node));
    for (Tensor& tensor : graph.initializers) Apply(tensor.name);
    for (Declaration& input : graph.inputs) Apply(input.name);
    for (Declaration& output : graph.outputs) Apply(output.name);
    for (std::string& name : graph.captures) Apply(name);
    graph.values.clear();
    return graph;
  }
};

// Gives the names of its outputs.
std::vector<std::string> AppendGraph(const Graph& graph, std::span<const std::string> arguments,
                                     const std::string& prefix, Renaming renaming, std::vector<Node>& nodes) {
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) renaming.names[name] = prefix + name;
  }
  for (const Tensor& tensor : graph.initializers) renaming.names[tensor.name] = prefix + tensor.name;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::string& name = graph.inputs[i].name;
    renaming.names[name] = prefix + name;
    nodes.push_back(
        {.op = "Identity", .inputs = {i < arguments.size() ? arguments[i] : ""}, .outputs = {prefix + name}});
  }
  renaming.names.erase("");
  const Graph renamed = renaming(graph);
  for (const Tensor& tensor : renamed.initializers) {
    if (std::ranges::contains(renamed.inputs, tensor.name, &Declaration::name)) continue;
    nodes.push_back({.op = "Constant",
                     .outputs = {tensor.name},
                     .attributes = {{.name = "value", .tensor = std::make_shared<const Tensor>(tensor)}}});
  }
  nodes.insert(nodes.end(), renamed.nodes.begin(), renamed.nodes.end());
  std::vector<std::string> results;
  for (const Declaration& output : renamed.outputs) results.push_back(output.name);
  return results;
}

}  // namespace

Prefixes::Prefixes(const Graph& graph) {
  const auto take = [&](std::string_view name) { taken_.insert(name.substr(0, name.find(kPrefixEnd) + 1)); };
  for (const Declaration& input : graph.inputs) take(input.name);
  for (const Tensor& tensor : graph.initializers) take(tensor.name);
  for (const Node& node : graph.nodes) std::ranges::for_each(node.outputs, take);
}

std::string Prefixes::Next() {
  for (;;) {
    if (std::string prefix = Format("{}{}", next_++, kPrefixEnd); !taken_.contains(prefix)) return prefix;
  }
}

void AppendInlined(const File& file, const Node& node, const Graph& graph, const std::string& prefix,
                   File& rest) {
  std::vector<Node>& nodes = rest.graph.nodes;
  if (node.op == "Loop" && node.row) {
    const std::vector<std::string> arguments = operators::BodyArguments(node, graph);
    nodes.push_back(operators::AfterIteration(node, AppendGraph(graph, arguments, prefix, {}, nodes)));
    return;
  }
  if (node.op == "Scan" && !file.FunctionOf(node)) {
    std::ranges::move(operators::ScanAsLoop(node, graph, prefix), std::back_inserter(nodes));
    return;
  }
  Renaming renaming;
  if (const Function* function = file.FunctionOf(node)) {
    renaming.arguments = node.attributes;
    renaming.arguments.insert(renaming.arguments.end(), function->defaults.begin(), function->defaults.end());
    rest.opsets.insert(function->opsets.begin(), function->opsets.end());
  }
  rest.opsets.emplace("", kNewestOpset);
  const std::vector<std::string> results =
      AppendGraph(graph, node.inputs, prefix, std::move(renaming), nodes);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size()) Invalid("a graph has {} output(s), not {}", results.size(), node.outputs.size());
    nodes.push_back({.op = "Identity", .inputs = {results[i]}, .outputs = {node.outputs[i]}});
  }
}

}  // namespace tosavk::onnx
