#include "onnx/file/reader.h"

#include <charconv>
#include <cstring>
#include <set>

#include "base/arithmetic.h"
#include "onnx/file/order.h"
#include "onnx/file/source_line.h"
#include "onnx/refusal.h"
#include "schema.upb.h"

namespace tosavk::onnx {
namespace {

// Messages, of which a nested graph takes three.
constexpr uint16_t kMaxDepth = 64;
// Nodes, attributes, names and dimensions. Two bytes of a file can ask for one.
constexpr size_t kMaxEntries = 4'000'000, kEntriesPerMessage = 4;
// A tensor of at most this size is copied, so that it does not keep the whole file in memory.
constexpr size_t kCopiedBytes = 4096;

// Fails once it has given `left` bytes, which ends the decoding.
struct Allowance : upb_alloc {
  explicit Allowance(uint64_t bytes) : upb_alloc{Allocate}, left(bytes) {}

  static void* Allocate(upb_alloc* self, void* block, size_t old_size, size_t size, size_t* actual) {
    uint64_t& left = static_cast<Allowance*>(self)->left;
    if (size > left) return nullptr;
    left -= size;
    return upb_alloc_global.func(&upb_alloc_global, block, old_size, size, actual);
  }

  uint64_t left;
};

struct Arena {
  // A list of integers may take eight times its bytes in the file, and as much again while it grows.
  explicit Arena(uint64_t file_bytes)
      : allowance((uint64_t{64} << 20) + std::min(16 * file_bytes, (uint64_t{256} << 20) + 4 * file_bytes)),
        arena(upb_Arena_Init(nullptr, 0, &allowance), upb_Arena_Free) {}

  Allowance allowance;
  std::unique_ptr<upb_Arena, void (*)(upb_Arena*)> arena;
};

std::string_view View(upb_StringView text) { return {text.data, text.size}; }
std::string Text(upb_StringView text) { return std::string(View(text)); }

template <typename Message, typename Item>
std::span<const Item> List(const Message* message, const Item* (*field)(const Message*, size_t*)) {
  size_t size = 0;
  const Item* items = field(message, &size);
  return {items, size};
}

std::string_view Find(std::span<const tosavk_onnx_Entry* const> entries, std::string_view key) {
  for (const tosavk_onnx_Entry* entry : entries) {
    if (View(tosavk_onnx_Entry_key(entry)) == key) return View(tosavk_onnx_Entry_value(entry));
  }
  return "";
}

std::string Domain(upb_StringView domain) { return View(domain) == "ai.onnx" ? "" : Text(domain); }

std::string Qualified(const std::string& domain, upb_StringView op) {
  return domain.empty() ? Text(op) : domain + "." + Text(op);
}

// The low bytes of each number.
template <typename Wide>
Blob Truncated(std::span<const Wide> numbers, size_t width) {
  std::vector<std::byte> bytes(numbers.size() * width);
  for (size_t i = 0; i < numbers.size(); ++i) std::memcpy(&bytes[i * width], &numbers[i], width);
  return Blob::Own(std::move(bytes));
}

Blob Unpacked(std::span<const std::byte> pairs, size_t count, bool is_signed) {
  std::vector<std::byte> bytes(count);
  for (size_t i = 0; i < count; ++i) {
    const int nibble = std::to_integer<int>(pairs[i / 2]) >> (i % 2 * 4) & 0xf;
    bytes[i] = static_cast<std::byte>(is_signed && nibble > 7 ? nibble - 16 : nibble);
  }
  return Blob::Own(std::move(bytes));
}

class Reader {
 public:
  Reader(const tosa::SharedBytes& bytes, DataFiles& data_files, uint64_t max_external_bytes)
      : bytes_(bytes),
        max_external_bytes_(max_external_bytes),
        data_files_(data_files),
        arena_(std::make_shared<Arena>(bytes->size())) {}

  File Run() {
    const tosavk_onnx_Model* model = Decode();
    const tosavk_onnx_Graph* graph = tosavk_onnx_Model_graph(model);
    File file{.opsets = ReadOpsets(List(model, tosavk_onnx_Model_opsets)), .constants = constants_};
    if (!graph || file.opsets.empty())
      Invalid("the ONNX file is cut off or damaged: it has no {}", graph ? "opset" : "graph");
    CheckExternalSize(graph);
    file.graph = ReadGraph(graph);
    if (!file.graph.captures.empty()) Invalid("{} is used, but never defined", Quote(file.graph.captures[0]));
    std::set<std::string_view> constants;
    for (const Tensor& tensor : file.graph.initializers) constants.insert(tensor.name);
    for (Declaration& input : std::exchange(file.graph.inputs, {}))
      (constants.contains(input.name) ? file.optional_inputs : file.graph.inputs).push_back(std::move(input));

    for (const tosavk_onnx_Entry* entry : Messages(model, tosavk_onnx_Model_metadata))
      file.metadata[Text(tosavk_onnx_Entry_key(entry))] = Text(tosavk_onnx_Entry_value(entry));
    for (const tosavk_onnx_Function* function : Messages(model, tosavk_onnx_Model_functions)) {
      file.functions[{
          Qualified(Domain(tosavk_onnx_Function_domain(function)), tosavk_onnx_Function_name(function)),
          Text(tosavk_onnx_Function_overload(function))}] = ReadFunction(function);
    }
    return file;
  }

 private:
  const tosavk_onnx_Model* Decode() {
    upb_Arena* arena = arena_->arena.get();
    tosavk_onnx_Model* model = arena ? tosavk_onnx_Model_new(arena) : nullptr;
    if (!model) throw std::bad_alloc();
    const auto options =
        static_cast<int>(kUpb_DecodeOption_AliasString | upb_DecodeOptions_MaxDepth(kMaxDepth));
    switch (upb_Decode(reinterpret_cast<const char*>(bytes_->data()), bytes_->size(), UPB_UPCAST(model),
                       &tosavk_0onnx__Model_msg_init, nullptr, options, arena)) {
      case kUpb_DecodeStatus_Ok: return model;
      case kUpb_DecodeStatus_OutOfMemory: TooLarge("the ONNX file has too many entries for its size");
      case kUpb_DecodeStatus_MaxDepthExceeded: TooLarge("the ONNX file's graphs are nested too deeply");
      default: Invalid("the ONNX file is cut off or damaged");
    }
  }

  [[noreturn]] static void TooLarge(std::string cause) {
    throw Abort{{ErrorCode::kResourceLimit, std::move(cause)}};
  }

  template <typename Message, typename Item>
  std::span<const Item> Counted(const Message* message, const Item* (*field)(const Message*, size_t*),
                                size_t weight = 1) {
    const std::span<const Item> items = List(message, field);
    entries_ += items.size() * weight;
    if (entries_ > kMaxEntries) TooLarge("the ONNX file has too many nodes, attributes and names");
    return items;
  }

  template <typename Message, typename Item>
  std::span<const Item> Messages(const Message* message, const Item* (*field)(const Message*, size_t*)) {
    return Counted(message, field, kEntriesPerMessage);
  }

  template <typename Message>
  std::vector<std::string> Texts(const Message* message,
                                 const upb_StringView* (*field)(const Message*, size_t*)) {
    std::vector<std::string> texts;
    for (const upb_StringView text : Counted(message, field)) texts.push_back(Text(text));
    return texts;
  }

  static Opsets ReadOpsets(std::span<const tosavk_onnx_Opset* const> entries) {
    Opsets opsets;
    for (const tosavk_onnx_Opset* entry : entries)
      opsets[Domain(tosavk_onnx_Opset_domain(entry))] = tosavk_onnx_Opset_version(entry);
    return opsets;
  }

  // Zero for a type that is not read.
  static uint64_t DataBytes(const tosavk_onnx_Tensor* tensor) {
    constexpr uint64_t kMostElements = uint64_t{1} << 48;
    uint64_t count = 1;
    for (const int64_t size : List(tensor, tosavk_onnx_Tensor_shape)) {
      if (size < 0) Invalid("tensor {} has a negative size", Quote(View(tosavk_onnx_Tensor_name(tensor))));
      count = SaturatingMul(count, size);
    }
    return StorageBytes(TypeOf(Element{tosavk_onnx_Tensor_element(tensor)}), std::min(count, kMostElements));
  }

  void CheckExternalBytes(uint64_t bytes) const {
    if (bytes > max_external_bytes_)
      TooLarge(Format("the model's data files hold {} bytes or more, over the limit of {}", bytes,
                      max_external_bytes_));
  }

  // Before any is read, so that the refusal is quick.
  void CheckExternalSize(const tosavk_onnx_Graph* graph) const {
    uint64_t bytes = 0;
    for (const tosavk_onnx_Tensor* tensor : List(graph, tosavk_onnx_Graph_initializers)) {
      if (tosavk_onnx_Tensor_is_external(tensor)) bytes = SaturatingAdd(bytes, DataBytes(tensor));
    }
    CheckExternalBytes(bytes);
  }

  Blob ExternalData(const tosavk_onnx_Tensor* tensor, uint64_t bytes) {
    const auto entries = List(tensor, tosavk_onnx_Tensor_external);
    const auto number = [&](std::string_view key, uint64_t value) {
      const std::string_view text = Find(entries, key);
      const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
      if (!text.empty() && (error != std::errc() || end != text.end()))
        Invalid("its {} is {}", key, Quote(text));
      return value;
    };
    if (number("length", bytes) < bytes)
      Invalid("it needs {} bytes of data, but has {}", bytes, number("length", 0));
    CheckExternalBytes(external_bytes_ += bytes);
    // Nibbles are unpacked at once.
    const bool may_map = StorageBits(TypeOf(Element{tosavk_onnx_Tensor_element(tensor)})) != 4;
    return data_files_.Read(std::string(Find(entries, "location")), number("offset", 0), bytes, may_map);
  }

  Blob Data(const tosavk_onnx_Tensor* tensor, DType type, uint64_t bytes) {
    if (tosavk_onnx_Tensor_is_external(tensor)) return ExternalData(tensor, bytes);
    if (const auto raw = std::as_bytes(std::span(View(tosavk_onnx_Tensor_raw(tensor)))); !raw.empty())
      return raw.size() <= kCopiedBytes ? Blob::Own({raw.begin(), raw.end()}) : Blob{raw, bytes_};
    switch (type) {
      case DType::kFp32: return {std::as_bytes(List(tensor, tosavk_onnx_Tensor_floats)), arena_};
      case DType::kFp64: return {std::as_bytes(List(tensor, tosavk_onnx_Tensor_doubles)), arena_};
      case DType::kInt64: return Truncated(List(tensor, tosavk_onnx_Tensor_int64s), ElementBytes(type));
      case DType::kUint32:
      case DType::kUint64: return Truncated(List(tensor, tosavk_onnx_Tensor_uint64s), ElementBytes(type));
      default: return Truncated(List(tensor, tosavk_onnx_Tensor_int32s), ElementBytes(type));
    }
  }

  Tensor ReadTensor(const tosavk_onnx_Tensor* wire) {
    const auto shape = Counted(wire, tosavk_onnx_Tensor_shape);
    Tensor tensor{Text(tosavk_onnx_Tensor_name(wire)),
                  Element{tosavk_onnx_Tensor_element(wire)},
                  {shape.begin(), shape.end()}};
    const DType type = TypeOf(tensor.element);
    const uint64_t bytes = DataBytes(wire);
    if (bytes == 0) return tensor;
    try {
      tensor.data = Data(wire, type, bytes);
      if (tensor.data.bytes.size() != bytes)
        Invalid("it needs {} bytes of data, but has {}", bytes, tensor.data.bytes.size());
    } catch (const Refusal& refusal) {
      Invalid("tensor {}: {}", Quote(tensor.name), refusal.error.message);
    }
    if (StorageBits(type) == 4)
      tensor.data =
          Unpacked(tensor.data.bytes, tosa::Count(SizesOf(tensor.shape)).Pin(), type == DType::kInt4);
    constants_->AddOriginal(tensor.data);
    return tensor;
  }

  Declaration ReadDeclaration(const tosavk_onnx_Declaration* wire) {
    Declaration declaration{Text(tosavk_onnx_Declaration_name(wire))};
    const tosavk_onnx_Type* type = tosavk_onnx_Declaration_type(wire);
    const tosavk_onnx_TensorType* tensor = type ? tosavk_onnx_Type_tensor(type) : nullptr;
    if (!tensor) return declaration;
    declaration.element = Element{tosavk_onnx_TensorType_element(tensor)};
    const tosavk_onnx_Shape* shape = tosavk_onnx_TensorType_shape(tensor);
    if (!shape) return declaration;
    declaration.shape.emplace();
    for (const tosavk_onnx_Dimension* axis : Counted(shape, tosavk_onnx_Shape_dimensions)) {
      const bool is_fixed = tosavk_onnx_Dimension_has_size(axis) && tosavk_onnx_Dimension_size(axis) >= 0;
      declaration.shape->push_back(is_fixed ? tosavk_onnx_Dimension_size(axis) : kOpenSize);
      declaration.axes.push_back(is_fixed ? "" : Text(tosavk_onnx_Dimension_name(axis)));
    }
    return declaration;
  }

  Attribute ReadAttribute(const tosavk_onnx_Attribute* wire) {
    enum Kind : int32_t { kReal = 1, kInteger = 2, kText = 3 };
    const int32_t kind = tosavk_onnx_Attribute_kind(wire);
    const auto integers = List(wire, tosavk_onnx_Attribute_integers);
    const auto reals = List(wire, tosavk_onnx_Attribute_reals);
    Attribute attribute{Text(tosavk_onnx_Attribute_name(wire)),
                        Text(tosavk_onnx_Attribute_reference(wire)),
                        {integers.begin(), integers.end()},
                        {reals.begin(), reals.end()},
                        Texts(wire, tosavk_onnx_Attribute_texts)};
    // Some writers leave out a zero, and the oldest leave out the kind.
    if (kind == kInteger || tosavk_onnx_Attribute_has_integer(wire))
      attribute.integers.push_back(tosavk_onnx_Attribute_integer(wire));
    if (kind == kReal || tosavk_onnx_Attribute_has_real(wire))
      attribute.reals.push_back(tosavk_onnx_Attribute_real(wire));
    if (kind == kText || tosavk_onnx_Attribute_has_text(wire))
      attribute.texts.push_back(Text(tosavk_onnx_Attribute_text(wire)));
    if (const tosavk_onnx_Tensor* tensor = tosavk_onnx_Attribute_tensor(wire))
      attribute.tensor = std::make_shared<Tensor>(ReadTensor(tensor));
    if (const tosavk_onnx_Graph* graph = tosavk_onnx_Attribute_graph(wire))
      attribute.graph = std::make_shared<Graph>(ReadGraph(graph));
    return attribute;
  }

  Node ReadNode(const tosavk_onnx_Node* wire) {
    const std::string domain = Domain(tosavk_onnx_Node_domain(wire));
    const std::string_view trace = Find(List(wire, tosavk_onnx_Node_metadata), "pkg.torch.onnx.stack_trace");
    Node node{.name = Text(tosavk_onnx_Node_name(wire)),
              .op = Qualified(domain, tosavk_onnx_Node_op(wire)),
              .domain = domain,
              .overload = Text(tosavk_onnx_Node_overload(wire)),
              .source = SourceLine(trace.empty() ? View(tosavk_onnx_Node_doc(wire)) : trace),
              .inputs = Texts(wire, tosavk_onnx_Node_inputs),
              .outputs = Texts(wire, tosavk_onnx_Node_outputs)};
    for (const tosavk_onnx_Attribute* attribute : Messages(wire, tosavk_onnx_Node_attributes))
      node.attributes.push_back(ReadAttribute(attribute));
    return node;
  }

  Graph ReadGraph(const tosavk_onnx_Graph* wire) {
    if (!List(wire, tosavk_onnx_Graph_sparse_initializers).empty())
      Unsupported("sparse initializers are not supported");
    Graph graph;
    for (const auto* node : Messages(wire, tosavk_onnx_Graph_nodes)) graph.nodes.push_back(ReadNode(node));
    for (const auto* tensor : Messages(wire, tosavk_onnx_Graph_initializers))
      graph.initializers.push_back(ReadTensor(tensor));
    for (const auto* input : Messages(wire, tosavk_onnx_Graph_inputs))
      graph.inputs.push_back(ReadDeclaration(input));
    for (const auto* output : Messages(wire, tosavk_onnx_Graph_outputs))
      graph.outputs.push_back(ReadDeclaration(output));
    for (const auto* value : Messages(wire, tosavk_onnx_Graph_values))
      graph.values[Text(tosavk_onnx_Declaration_name(value))] = ReadDeclaration(value);
    Order(graph);
    return graph;
  }

  Function ReadFunction(const tosavk_onnx_Function* wire) {
    Function function{.opsets = ReadOpsets(List(wire, tosavk_onnx_Function_opsets))};
    Graph& body = function.body;
    for (std::string& name : Texts(wire, tosavk_onnx_Function_inputs))
      body.inputs.push_back({std::move(name)});
    for (std::string& name : Texts(wire, tosavk_onnx_Function_outputs))
      body.outputs.push_back({std::move(name)});
    for (const auto* node : Messages(wire, tosavk_onnx_Function_nodes)) body.nodes.push_back(ReadNode(node));
    for (const auto* attribute : Messages(wire, tosavk_onnx_Function_defaults))
      function.defaults.push_back(ReadAttribute(attribute));
    Order(body);
    if (!body.captures.empty()) Invalid("a function uses {}, but never defines it", Quote(body.captures[0]));
    return function;
  }

  const tosa::SharedBytes& bytes_;
  const uint64_t max_external_bytes_;
  DataFiles& data_files_;
  std::shared_ptr<Arena> arena_;
  const std::shared_ptr<ConstantCache> constants_ = std::make_shared<ConstantCache>();
  uint64_t external_bytes_ = 0;
  size_t entries_ = 0;
};

}  // namespace

File ReadFile(const tosa::SharedBytes& bytes, DataFiles& data_files, uint64_t max_external_bytes) {
  return Reader(bytes, data_files, max_external_bytes).Run();
}

}  // namespace tosavk::onnx
