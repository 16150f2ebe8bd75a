// Files that the writer would never make.
#pragma once

#include "schema_generated.h"
#include "tests/tosa/testing.h"

namespace tosavk::tosa {

using flatbuffers::Offset;
using Names = std::vector<std::string>;
using Operators = std::vector<Offset<wire::Operator>>;
using Tensors = std::vector<Offset<wire::Tensor>>;
using Blocks = std::vector<Offset<wire::Block>>;

// Writes files table by table.
struct File {
  Offset<wire::Tensor> Tensor(const char* name, DType type = kBool, const std::vector<uint8_t>& data = {},
                              const std::vector<int32_t>& shape = {}) {
    return wire::CreateTensorDirect(out, name, &shape, static_cast<uint32_t>(type), &data);
  }

  Offset<wire::Operator> Operator(Op op, const Names& inputs, const Names& outputs,
                                  Offset<wire::Attributes> fields = 0) {
    return wire::CreateOperator(out, static_cast<uint32_t>(op), static_cast<uint8_t>(op), fields,
                                out.CreateVectorOfStrings(inputs), out.CreateVectorOfStrings(outputs));
  }

  // Runs `block` in both branches, on the condition "c".
  Offset<wire::Operator> If(const std::string& block) {
    const auto name = out.CreateString(block);
    const auto start = out.StartTable();
    out.AddOffset(4, name);
    out.AddOffset(6, name);
    return Operator(Op::kCondIf, {"c"}, {}, out.EndTable(start));
  }

  Offset<wire::Block> Block(const std::string& name, const Operators& operators = {},
                            const Tensors& tensors = {}, const Names& inputs = {},
                            const Names& outputs = {}) {
    return wire::CreateBlock(out, out.CreateString(name), out.CreateVector(operators),
                             out.CreateVector(tensors), out.CreateVectorOfStrings(inputs),
                             out.CreateVectorOfStrings(outputs));
  }

  Offset<wire::Region> Region(const char* name, const Blocks& blocks) {
    return wire::CreateRegionDirect(out, name, &blocks);
  }

  std::vector<std::byte> Finish(const std::vector<Offset<wire::Region>>& regions, int major_number = 1,
                                int minor_number = 1) {
    wire::FinishFileBuffer(
        out, wire::CreateFileDirect(out, wire::CreateVersion(out, major_number, minor_number, 0), &regions));
    const auto bytes = std::as_bytes(std::span(out.GetBufferPointer(), out.GetSize()));
    return {bytes.begin(), bytes.end()};
  }

  std::vector<std::byte> Main(const Operators& operators, const Tensors& tensors, const Names& inputs = {}) {
    return Finish({Region("main", {Block("main", operators, tensors, inputs)})});
  }

  flatbuffers::FlatBufferBuilder out;
};

#define EXPECT_REFUSED(part, ...)                  \
  do {                                             \
    File f;                                        \
    EXPECT_TRUE(Has(Refusals(__VA_ARGS__), part)); \
  } while (false)

}  // namespace tosavk::tosa
