#include "onnx/stages/digest.h"

namespace tosavk::onnx {
namespace {

class Writer {
 public:
  template <typename... Parts>
  void Write(const Parts&... parts) {
    (Add(parts), ...);
  }
  const std::string& bytes() const { return bytes_; }

 private:
  template <typename T>
    requires std::is_scalar_v<T>
  void Add(T scalar) {
    bytes_.append(reinterpret_cast<const char*>(&scalar), sizeof(T));
  }
  template <typename T>
  void Add(const std::vector<T>& list) {
    Add(list.size());
    for (const T& item : list) Add(item);
  }
  template <typename T>
  void Add(const std::shared_ptr<T>& part) {
    Add(part != nullptr);
    if (part) Add(*part);
  }
  void Add(const std::string& text) {
    Add(text.size());
    bytes_ += text;
  }
  // The file keeps its data in place.
  void Add(const Tensor& tensor) {
    Write(tensor.name, tensor.element, tensor.shape, tensor.data.bytes.data());
  }
  void Add(const Declaration& value) {
    const auto& [form, is_computed, is_narrow, stands_for] = value.intake;
    Write(value.name, value.element, value.shape.value_or(Integers{}), value.axes, form, is_computed,
          is_narrow, stands_for);
  }
  void Add(const Attribute& a) {
    Write(a.name, a.reference, a.integers, a.reals, a.texts, a.tensor, a.graph);
  }
  void Add(const Node& node) {
    Write(node.name, node.op, node.overload, node.inputs, node.outputs, node.attributes, node.row);
  }
  void Add(const Graph& graph) { Write(graph.nodes, graph.initializers, graph.inputs, graph.outputs); }

  std::string bytes_;
};

}  // namespace

Digest DigestOf(const Graph& graph) {
  Writer writer;
  writer.Write(graph);
  return tosavk::DigestOf(writer.bytes());
}

}  // namespace tosavk::onnx
