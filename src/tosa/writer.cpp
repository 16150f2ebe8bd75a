#include "tosa/writer.h"

#include <cstring>
#include <set>
#include <stdexcept>
#include <utility>

#include "base/arithmetic.h"
#include "base/large_bytes.h"
#include "tosa/file.h"

namespace tosavk::tosa {
namespace {

using flatbuffers::Offset;
using Strings = std::vector<Offset<flatbuffers::String>>;

// Lets the file be built in the vector that is returned, so that a large one is not held twice.
class VectorAllocator final : public flatbuffers::Allocator {
 public:
  uint8_t* allocate(size_t size) override {
    outgrown_ = std::exchange(bytes, LargeBytes(size));
    return reinterpret_cast<uint8_t*>(bytes.data());
  }
  void deallocate(uint8_t* /*start*/, size_t /*size*/) override { outgrown_ = std::vector<std::byte>(); }

  std::vector<std::byte> bytes;

 private:
  std::vector<std::byte> outgrown_;
};

// Each block gets its own copy of the constants that it uses.
std::set<ValueId> Declared(const Graph& graph, const Block& block) {
  std::set<ValueId> declared(block.inputs.begin(), block.inputs.end());
  const auto declare_constants = [&](const std::vector<ValueId>& ids) {
    for (const ValueId value : ids) {
      if (!graph.values[value].data.empty()) declared.insert(value);
    }
  };
  declare_constants(block.outputs);
  for (const Operator& op : block.operators) {
    declare_constants(op.inputs);
    declared.insert(op.outputs.begin(), op.outputs.end());
  }
  return declared;
}

class Writer {
 public:
  explicit Writer(const Graph& graph) : graph_(graph), out_(EstimateFileBytes(graph), &allocator_) {}

  std::vector<std::byte> Run() {
    std::vector<Offset<wire::Region>> regions;
    for (BlockId id = 0; id < graph_.blocks.size(); ++id) {
      const std::vector blocks = {WriteBlock(id)};
      regions.push_back(wire::CreateRegionDirect(out_, BlockName(id).c_str(), &blocks));
    }
    wire::FinishFileBuffer(out_,
                           wire::CreateFileDirect(out_, wire::CreateVersion(out_, 1, 0, 0, false), &regions));
    // A FlatBuffer grows from the end of its room.
    std::memmove(allocator_.bytes.data(), out_.GetBufferPointer(), out_.GetSize());
    allocator_.bytes.resize(out_.GetSize());
    return std::move(allocator_.bytes);
  }

 private:
  static std::string BlockName(BlockId id) { return id == 0 ? "main" : Format("block{}", id); }
  static std::string VariableName(size_t index) { return Format("variable:{}", index); }

  Strings Names(const std::vector<ValueId>& ids) {
    Strings names;
    for (const ValueId id : ids) names.push_back(out_.CreateString(graph_.values[id].name));
    return names;
  }

  // Padded to a multiple of eight bytes, with INT48 narrowed to six.
  Offset<flatbuffers::Vector<uint8_t>> Data(DType type, std::span<const std::byte> data) {
    if (data.empty()) return {};
    const bool narrow = type == DType::kInt48;
    const size_t size = RoundUp<size_t>(narrow ? data.size() / 8 * 6 : data.size(), 8);
    uint8_t* bytes = nullptr;
    out_.ForceVectorAlignment(size, 1, 8);
    const auto offset = out_.CreateUninitializedVector(size, &bytes);
    std::memset(bytes + size - 8, 0, 8);
    if (narrow) {
      for (size_t i = 0; i < data.size() / 8; ++i) std::memcpy(bytes + 6 * i, &data[8 * i], 6);
    } else {
      std::memcpy(bytes, data.data(), data.size());
    }
    return offset;
  }

  Offset<wire::Tensor> WriteTensor(const Value& value, const Variable* variable = nullptr) {
    const auto name = out_.CreateString(value.name);
    const std::vector<int64_t> sizes = Pin(value.shape);
    const auto shape = out_.CreateVector(std::vector<int32_t>(sizes.begin(), sizes.end()));
    const auto data = Data(value.type, value.data);
    const auto variable_name = out_.CreateSharedString(variable != nullptr ? variable->name : "");
    return wire::CreateTensor(out_, name, shape, static_cast<uint32_t>(value.type), data, variable != nullptr,
                              false, variable_name);
  }

  Offset<wire::Sizes> WriteSizes(const Value& value) {
    const auto name = out_.CreateString(value.name);
    const auto count = static_cast<uint32_t>(Count(value.shape).Pin());
    const auto data =
        count > 0 && !value.data.empty() ? Data(value.type, value.data) : out_.CreateVector<uint8_t>({});
    return wire::CreateSizes(out_, name, count, data);
  }

  Offset<wire::Attributes> WriteAttributes(const Operator& op) {
    // A table's vectors and strings are written before it.
    const std::span<const Field> fields = Info(op.op).fields;
    std::vector<Offset<void>> children;
    for (const Field& field : fields) {
      const auto write = [&]<typename T>(T Attributes::* member) -> Offset<void> {
        const T& attribute = op.attributes.*member;
        if constexpr (std::is_same_v<T, std::string>) {
          return out_.CreateString(attribute).Union();
        } else if constexpr (std::is_same_v<T, BlockId>) {
          return out_.CreateString(BlockName(attribute)).Union();
        } else if constexpr (std::is_same_v<T, uint64_t>) {
          return Data(DType::kInt8, std::as_bytes(std::span(&attribute, 1))).Union();
        } else if constexpr (std::is_same_v<T, std::vector<int32_t>>) {
          return out_.CreateVector(attribute).Union();
        } else {
          return {};
        }
      };
      children.push_back(std::visit(write, field));
    }
    const flatbuffers::uoffset_t start = out_.StartTable();
    for (size_t slot = 0; slot < fields.size(); ++slot) {
      const auto write = [&]<typename T>(T Attributes::* member) {
        using Wire = typename WireType<T>::Type;
        if constexpr (std::is_pointer_v<Wire>) {
          out_.AddOffset(SlotOffset(slot), children[slot]);
        } else {
          out_.AddElement<Wire>(SlotOffset(slot), static_cast<Wire>(op.attributes.*member), 0);
        }
      };
      std::visit(write, fields[slot]);
    }
    return out_.EndTable(start);
  }

  Offset<wire::Operator> WriteOperator(const Operator& op) {
    Strings inputs = Names(op.inputs), outputs = Names(op.outputs);
    Op opcode = op.op;
    // Arm's reference model knows an access only as an IDENTITY that names the variable.
    if (Info(op.op).kind == Kind::kVariable) {
      opcode = Op::kIdentity;
      (op.op == Op::kVariableRead ? inputs : outputs)
          .push_back(out_.CreateString(VariableName(op.attributes.variable)));
    }
    const auto attributes = WriteAttributes(op);
    const auto location = op.location.empty() ? 0 : wire::CreateLocationDirect(out_, op.location.c_str());
    return wire::CreateOperatorDirect(out_, static_cast<uint32_t>(opcode), static_cast<uint8_t>(op.op),
                                      attributes, &inputs, &outputs, location);
  }

  Offset<wire::Block> WriteBlock(BlockId id) {
    const Block& block = graph_.blocks[id];
    std::vector<Offset<wire::Operator>> operators;
    std::vector<Offset<wire::Tensor>> tensors;
    std::vector<Offset<wire::Sizes>> shapes;
    for (size_t index = 0; const Variable& variable : graph_.variables) {
      tensors.push_back(
          WriteTensor({VariableName(index++), variable.type, variable.shape, variable.initial}, &variable));
    }
    for (const ValueId value_id : Declared(graph_, block)) {
      const Value& value = graph_.values[value_id];
      const bool is_sizes = value.type == DType::kShape;
      is_sizes ? shapes.push_back(WriteSizes(value)) : tensors.push_back(WriteTensor(value));
      if (!value.data.empty()) {
        operators.push_back(
            WriteOperator({.op = is_sizes ? Op::kConstShape : Op::kConst, .outputs = {value_id}}));
      }
    }
    for (const Operator& op : block.operators) operators.push_back(WriteOperator(op));
    const Strings inputs = Names(block.inputs), outputs = Names(block.outputs);
    return wire::CreateBlockDirect(out_, BlockName(id).c_str(), &operators, &tensors, &inputs, &outputs,
                                   &shapes);
  }

  const Graph& graph_;
  VectorAllocator allocator_;
  flatbuffers::FlatBufferBuilder out_;
};

}  // namespace

uint64_t EstimateFileBytes(const Graph& graph) {
  constexpr uint64_t kTableBytes = 256, kNameBytes = 16;  // With their offsets and padding.
  uint64_t bytes = kTableBytes;
  for (const Block& block : graph.blocks) {
    bytes += kTableBytes;
    const auto add_names = [&](const std::vector<ValueId>& ids) {
      for (const ValueId id : ids) bytes += kNameBytes + graph.values[id].name.size();
    };
    add_names(block.inputs);
    add_names(block.outputs);
    for (const Variable& variable : graph.variables) bytes += kTableBytes + variable.initial.size();
    for (const ValueId id : Declared(graph, block))
      bytes += kTableBytes + 2 * graph.values[id].name.size() + graph.values[id].data.size();
    for (const Operator& op : block.operators) {
      bytes += kTableBytes + op.location.size();
      add_names(op.inputs);
      add_names(op.outputs);
    }
  }
  return bytes;
}

std::vector<std::byte> Write(const Graph& graph) {
  if (graph.env) throw std::logic_error("no file can hold a graph with symbolic sizes");
  return Writer(graph).Run();
}

}  // namespace tosavk::tosa
