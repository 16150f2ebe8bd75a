#include "ort/writer.h"

#include <algorithm>
#include <ranges>

#include "base/large_bytes.h"
#include "base/parallel.h"

namespace tosavk::ort {
namespace {

// The numbers of fields in onnx.proto.
enum ModelField : uint8_t { kModelVersion = 1, kModelGraph = 7, kModelOpset = 8 };
enum OpsetField : uint8_t { kOpsetDomain = 1, kOpsetVersion = 2 };
enum GraphField : uint8_t {
  kNode = 1,
  kGraphName = 2,
  kInitializer = 5,
  kGraphInput = 11,
  kGraphOutput = 12
};
enum NodeField : uint8_t {
  kInput = 1,
  kOutput = 2,
  kNodeName = 3,
  kOperator = 4,
  kAttribute = 5,
  kDomain = 7
};
enum TensorField : uint8_t { kTensorSize = 1, kTensorElement = 2, kTensorName = 8, kTensorData = 9 };
enum ValueField : uint8_t { kValueName = 1, kValueType = 2 };
enum TypeField : uint8_t { kTypeTensor = 1, kTypeElement = 1, kTypeShape = 2 };
enum ShapeField : uint8_t { kAxis = 1, kAxisSize = 1, kAxisName = 2 };
// Each kind of attribute is numbered one less than the field that holds its value.
enum AttributeField : uint8_t {
  kAttributeName = 1,
  kReal,
  kInteger,
  kText,
  kTensor,
  kGraph,
  kReals,
  kIntegers,
  kTexts,
  kKind = 20,
};

// The first version in which an initializer need not be an input.
constexpr int64_t kLeastVersion = 4;

// Protobuf's encoding. A library's encoder would copy every weight twice more.
class Message {
 public:
  Message& Add(int field, int64_t number) { return Varint(field << 3).Varint(number); }
  Message& Add(int field, float number) {
    Varint(field << 3 | 5).bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
    return *this;
  }
  Message& Add(int field, std::string_view text) { return Begin(field, text.size()).Append(text); }
  Message& Add(int field, const Message& inner) { return Add(field, inner.bytes_); }
  // Adds `inner`, to whose last field the caller will append `more` bytes.
  Message& AddOpen(int field, const Message& inner, size_t more) {
    return Begin(field, inner.bytes_.size() + more).Append(inner.bytes_);
  }
  Message& Begin(int field, size_t size) { return Varint(field << 3 | 2).Varint(size); }
  Message& Append(std::string_view text) {
    bytes_ += text;
    return *this;
  }

  Bytes bytes() const { return std::as_bytes(std::span(bytes_)); }

 private:
  Message& Varint(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number | 0x80);
    bytes_ += static_cast<char>(number);
    return *this;
  }

  std::string bytes_;
};

// All but the data, which comes last.
Message TensorHead(const std::string& name, const OrtValue* tensor) {
  const ArrayView view = ViewOf(tensor);
  if (view.dtype == DType::kUnknown)
    throw Ort::Exception(Format("TOSA has no type for the constant {}", Quote(name)), ORT_NOT_IMPLEMENTED);
  Message message;
  for (const int64_t size : view.shape) message.Add(kTensorSize, size);
  const int64_t element = Ort::ConstValue(tensor).GetTensorTypeAndShapeInfo().GetElementType();
  return message.Add(kTensorElement, element).Add(kTensorName, name).Begin(kTensorData, view.data.size());
}

Message WholeTensor(const std::string& name, const OrtValue* tensor) {
  const Bytes data = ViewOf(tensor).data;
  return TensorHead(name, tensor).Append({reinterpret_cast<const char*>(data.data()), data.size()});
}

Message Declaration(Ort::ConstValueInfo value, bool with_shape) {
  Message message, tensor, shape;
  message.Add(kValueName, value.GetName());
  const Ort::ConstTensorTypeAndShapeInfo type = TensorTypeOf(value);
  if (!type) return message;
  tensor.Add(kTypeElement, int64_t{type.GetElementType()});
  if (with_shape && type.HasShape()) {
    const std::vector<const char*> names = type.GetSymbolicDimensions();
    for (size_t axis = 0; const int64_t size : type.GetShape()) {
      const std::string_view name = names[axis++];
      Message dimension;
      if (size >= 0) dimension.Add(kAxisSize, size);
      if (size < 0 && !name.empty()) dimension.Add(kAxisName, name);
      shape.Add(kAxis, dimension);
    }
    tensor.Add(kTypeShape, shape);
  }
  return message.Add(kValueType, Message().Add(kTypeTensor, tensor));
}

Message Head(const std::string& name, AttributeField field) {
  return Message().Add(kAttributeName, name).Add(kKind, int64_t{field - 1});
}

template <typename T>
Message One(Ort::ConstOpAttr attribute, AttributeField field) {
  T value{};
  ThrowIfFailed(attribute.GetValue(value));
  return Head(attribute.GetName(), field).Add(field, value);
}

template <typename T>
Message Many(Ort::ConstOpAttr attribute, AttributeField field) {
  std::vector<T> values;
  ThrowIfFailed(attribute.GetValueArray(values));
  Message message = Head(attribute.GetName(), field);
  for (const T& value : values) message.Add(field, value);
  return message;
}

Message Attribute(Ort::ConstOpAttr attribute) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: return One<int64_t>(attribute, kInteger);
    case ORT_OP_ATTR_INTS: return Many<int64_t>(attribute, kIntegers);
    case ORT_OP_ATTR_FLOAT: return One<float>(attribute, kReal);
    case ORT_OP_ATTR_FLOATS: return Many<float>(attribute, kReals);
    case ORT_OP_ATTR_STRING: return One<std::string>(attribute, kText);
    case ORT_OP_ATTR_STRINGS: return Many<std::string>(attribute, kTexts);
    default: {
      Ort::Value tensor;
      ThrowIfFailed(attribute.GetTensorAttributeAsOrtValue(tensor));
      return Head(attribute.GetName(), kTensor).Add(kTensor, WholeTensor("", tensor));
    }
  }
}

Message NestedGraph(Ort::ConstGraph graph);

Message Node(Ort::ConstNode node) {
  Message message;
  for (const Ort::ConstValueInfo& input : node.GetInputs()) message.Add(kInput, input ? input.GetName() : "");
  for (const Ort::ConstValueInfo& out : node.GetOutputs()) message.Add(kOutput, out ? out.GetName() : "");
  message.Add(kNodeName, node.GetName())
      .Add(kOperator, node.GetOperatorType())
      .Add(kDomain, node.GetDomain());
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetType() != ORT_OP_ATTR_GRAPH) message.Add(kAttribute, Attribute(attribute));
  }
  for (const auto& [name, graph] : node.GetSubgraphs())
    message.Add(kAttribute, Head(name, kGraph).Add(kGraph, NestedGraph(graph)));
  return message;
}

Message NestedGraph(Ort::ConstGraph graph) {
  Message message;
  message.Add(kGraphName, graph.GetName());
  for (const Ort::ConstNode& node : graph.GetNodes()) message.Add(kNode, Node(node));
  for (const Ort::ConstValueInfo& value : graph.GetInitializers())
    message.Add(kInitializer, WholeTensor(value.GetName(), InitializerOf(value)));
  for (const Ort::ConstValueInfo& value : graph.GetInputs())
    message.Add(kGraphInput, Declaration(value, true));
  for (const Ort::ConstValueInfo& value : graph.GetOutputs())
    message.Add(kGraphOutput, Declaration(value, true));
  return message;
}

bool IsFixed(Ort::ConstValueInfo value) {
  const Ort::ConstTensorTypeAndShapeInfo type = TensorTypeOf(value);
  return type && type.HasShape() && !std::ranges::contains(type.GetShape(), kOpenSize);
}

// Faulting in the pages takes longer than the copy, so several threads do both, and nothing zeroes them
// first.
tosa::SharedBytes Concatenate(std::span<const Bytes> pieces) {
  std::vector<std::pair<size_t, Bytes>> copies;  // Each with its offset.
  size_t size = 0;
  for (const Bytes piece : pieces) {
    for (size_t at = 0; at < piece.size(); at += kBytesPerThread)
      copies.emplace_back(size + at, piece.subspan(at, std::min(kBytesPerThread, piece.size() - at)));
    size += piece.size();
  }
  const auto file = std::make_shared_for_overwrite<std::byte[]>(size);
  AskForHugePages({file.get(), size});
  const auto copy = [&](size_t i) { std::ranges::copy(copies[i].second, file.get() + copies[i].first); };
  InParallel(copies.size(), copy, size / kBytesPerThread);
  return tosa::Share({file.get(), size}, file);
}

}  // namespace

tosa::SharedBytes WriteModel(Ort::ConstGraph graph, const Subgraph& subgraph) {
  // ONNX Runtime holds only a model's inputs to their shapes. Where those are open, the shapes that a file
  // declares for other values often date from when they were not.
  const bool is_main = !graph.GetParentNode();
  const bool is_fixed = is_main && std::ranges::all_of(graph.GetInputs(), IsFixed);
  Message body, model;
  body.Add(kGraphName, "part");
  for (const Ort::ConstNode& node : subgraph.nodes) body.Add(kNode, Node(node));
  for (const Ort::ConstValueInfo& value : subgraph.inputs) {
    const bool is_given = value.IsRequiredGraphInput() || value.IsOptionalGraphInput();
    body.Add(kGraphInput, Declaration(value, is_fixed || (is_main && is_given)));
  }
  for (const Ort::ConstValueInfo& value : subgraph.outputs) body.Add(kGraphOutput, Declaration(value, false));
  model.Add(kModelVersion, std::max(graph.GetOnnxIRVersion(), kLeastVersion));
  for (const auto& [domain, version] : graph.GetOperatorSets())
    model.Add(kModelOpset, Message().Add(kOpsetDomain, domain).Add(kOpsetVersion, version));

  std::vector<std::pair<Message, Bytes>> constants;
  size_t constant_bytes = 0;
  for (const Ort::ConstValueInfo& value : subgraph.constants) {
    const OrtValue* tensor = InitializerOf(value);
    const Bytes data = ViewOf(tensor).data;
    constants.emplace_back(Message().AddOpen(kInitializer, TensorHead(value.GetName(), tensor), data.size()),
                           data);
    constant_bytes += constants.back().first.bytes().size() + data.size();
  }
  model.AddOpen(kModelGraph, body, constant_bytes);

  std::vector<Bytes> pieces{model.bytes()};
  for (const auto& [head, data] : constants) pieces.insert(pieces.end(), {head.bytes(), data});
  return Concatenate(pieces);
}

}  // namespace tosavk::ort
