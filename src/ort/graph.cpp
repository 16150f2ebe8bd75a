#include "ort/graph.h"

#include <ranges>

namespace tosavk::ort {
namespace {

Values Present(Values values) {
  std::erase_if(values, [](const OrtValueInfo* value) { return value == nullptr; });
  return values;
}

}  // namespace

Ort::ConstTensorTypeAndShapeInfo TensorTypeOf(Ort::ConstValueInfo value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (!type || type.GetONNXType() != ONNX_TYPE_TENSOR) return Ort::ConstTensorTypeAndShapeInfo(nullptr);
  return type.GetTensorTypeAndShapeInfo();
}

Values ReadBy(Ort::ConstNode node) {
  Values values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  return Present(std::move(values));
}

Values WrittenBy(Ort::ConstNode node) { return Present(node.GetOutputs()); }

const OrtValue* InitializerOf(Ort::ConstValueInfo value) {
  Ort::ConstValue tensor;
  ThrowIfFailed(value.GetInitializer(tensor));
  if (!tensor) throw Ort::Exception(Format("{} has no value", Quote(value.GetName())), ORT_EP_FAIL);
  return tensor;
}

std::string LabelOf(Ort::ConstNode node) {
  if (std::string name = node.GetName(); !name.empty()) return name;
  const Values outputs = WrittenBy(node);
  return outputs.empty() ? "" : outputs[0].GetName();
}

std::vector<std::string> RefusedLabels(const Error& refusal) {
  constexpr std::string_view kBefore = " node \"";
  std::vector<std::string> labels;
  for (const auto part : std::views::split(refusal.message, '\n')) {
    const std::string_view line(part);
    const size_t found = line.find(kBefore);
    if (found == std::string_view::npos) continue;
    const std::string_view rest = line.substr(found + kBefore.size() - 1);
    labels.emplace_back(rest.substr(0, rest.find(": ")));
  }
  return labels;
}

void VisitNested(Ort::ConstNode node, const std::function<void(Ort::ConstNode)>& visit) {
  visit(node);
  for (const Ort::AttrNameSubgraph& nested : node.GetSubgraphs()) {
    for (const Ort::ConstNode& inner : nested.sub_graph.GetNodes()) VisitNested(inner, visit);
  }
}

}  // namespace tosavk::ort
