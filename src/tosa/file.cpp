#include "tosa/file.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace tosavk::tosa {
namespace {

using flatbuffers::Table;
using Names = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>;

constexpr size_t kMaxFlatBuffer = FLATBUFFERS_MAX_BUFFER_SIZE - 1;
// Roughly what an entry takes in memory once read.
constexpr uint64_t kTableBytes = 128, kNameBytes = 16;

struct Signature {
  size_t offset;
  std::string_view bytes, what;
};
constexpr Signature kForeign[] = {
    {4, "TFL3", "a TFLite model, which must be converted first"},
    {4, "ET", "an ExecuTorch program, not the .tosa file that its Arm backend dumps"},
    {0, "ML\xefR", "MLIR bytecode, which must be serialized first"},
    {0, "module", "MLIR text, which must be serialized first"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"},
    {0, "\x1f\x8b", "compressed with gzip"},
    {0, "GGUF", "a GGUF model"},
    {0, "\x03\x02\x23\x07", "SPIR-V"},
    {0, "version https://git-lfs", "a Git LFS pointer"},
    {0, "{", "JSON text, not the binary form"},
    {0, "\x08", "a protocol buffer, such as an ONNX model"}};

Result<> CheckIdentifier(std::span<const std::byte> bytes) {
  const std::string_view head(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const auto has = [&](size_t offset, std::string_view mark) {
    return head.size() >= offset && head.substr(offset).starts_with(mark);
  };
  if (has(4, "TOSA")) return {};
  if (bytes.empty()) return Fail(ErrorCode::kInvalidArgument, "not a TOSA file: it is empty");
  for (const Signature& signature : kForeign) {
    if (has(signature.offset, signature.bytes)) {
      return Fail(ErrorCode::kInvalidArgument, "not a TOSA file: it looks like {}", signature.what);
    }
  }
  return Fail(ErrorCode::kInvalidArgument, "not a TOSA file: bytes 4 to 7 are not \"TOSA\"");
}

// The generated verifier follows every reference, however often a file repeats it. So it is given one leaf
// at a time, and the tables above the leaves are checked field by field, within a budget.
class Walk {
 public:
  Walk(std::span<const std::byte> bytes, const ProgramLimits& limits)
      : start_(reinterpret_cast<const uint8_t*>(bytes.data())),
        verifier_(start_, std::min(bytes.size(), kMaxFlatBuffer), {.max_tables = UINT32_MAX}),
        budget_(bytes.size(), limits) {}

  Result<std::vector<FileBlock>> File() {
    TRY(Sound(verifier_.VerifyOffset<flatbuffers::uoffset_t>(0) != 0, "header"));
    const wire::File* file = wire::GetFile(start_);
    TRY(Sound(Start(file) && AsTable(file)->VerifyOffset(verifier_, wire::File::VT_VERSION) &&
                  file->version() != nullptr && file->version()->Verify(verifier_),
              "version"));
    TRY(CheckVersion(*file->version()));
    TRY(Sound(HasVector(file, wire::File::VT_REGIONS), "list of regions"));
    std::vector<FileBlock> blocks;
    for (const wire::Region* region : Items(file->regions())) {
      TRY(Sound(Start(region) && HasString(region, wire::Region::VT_NAME) &&
                    HasVector(region, wire::Region::VT_BLOCKS),
                "region"));
      TRY(Spend(kTableBytes));
      for (const wire::Block* block : Items(region->blocks())) {
        spent_ = 0;
        TRY(Spend(kTableBytes + Text(region->name()).size()));
        TRY(Block(block));
        blocks.push_back({Text(region->name()), block, spent_});
      }
    }
    return blocks;
  }

 private:
  static const Table* AsTable(const void* table) { return static_cast<const Table*>(table); }

  static Result<> Sound(bool ok, std::string_view part) {
    if (ok) return {};
    return Fail(ErrorCode::kInvalidArgument, "the TOSA file is cut off or damaged: its {} cannot be read",
                part);
  }

  // Exporters mark graphs of 1.0 as the 1.1 draft, so those are judged by what they hold.
  static Result<> CheckVersion(const wire::Version& version) {
    const int32_t major_number = version.major_number(), minor_number = version.minor_number();
    if (major_number == 1 && (minor_number == 0 || minor_number == 1)) return {};
    return Fail(ErrorCode::kInvalidArgument, "the file is TOSA {}.{}.{}; export it as TOSA 1.0", major_number,
                minor_number, version.patch_number());
  }

  static uint64_t Cost(const Names* names) {
    uint64_t bytes = 0;
    for (const flatbuffers::String* name : Items(names)) bytes += kNameBytes + name->size();
    return bytes;
  }

  Result<> Spend(uint64_t bytes, uint64_t operators = 0) {
    spent_ += bytes;
    return budget_.Spend(bytes, operators);
  }

  bool Start(const void* table) {
    return AsTable(table)->VerifyTableStart(verifier_) && verifier_.EndTable();
  }

  // For vectors of offsets or of T.
  template <typename T = flatbuffers::uoffset_t>
  bool HasVector(const void* table, flatbuffers::voffset_t field) {
    return AsTable(table)->VerifyOffset(verifier_, field) &&
           verifier_.VerifyVector(AsTable(table)->GetPointer<const flatbuffers::Vector<T>*>(field));
  }

  bool HasString(const void* table, flatbuffers::voffset_t field) {
    return AsTable(table)->VerifyOffset(verifier_, field) &&
           verifier_.VerifyString(AsTable(table)->GetPointer<const flatbuffers::String*>(field));
  }

  Result<> Block(const wire::Block* block) {
    using B = wire::Block;
    TRY(Sound(Start(block) && HasString(block, B::VT_NAME) && HasVector(block, B::VT_OPERATORS) &&
                  HasVector(block, B::VT_TENSORS) && HasVector(block, B::VT_SHAPES) &&
                  HasVector(block, B::VT_INPUTS) && verifier_.VerifyVectorOfStrings(block->inputs()) &&
                  HasVector(block, B::VT_OUTPUTS) && verifier_.VerifyVectorOfStrings(block->outputs()),
              "block"));
    TRY(Spend(Text(block->name()).size() + Cost(block->inputs()) + Cost(block->outputs()),
              Items(block->operators()).size()));
    for (const wire::Tensor* tensor : Items(block->tensors())) {
      TRY(Sound(tensor->Verify(verifier_), "list of tensors"));
      TRY(Spend(kTableBytes + Text(tensor->name()).size() + Text(tensor->variable_name()).size() +
                sizeof(int64_t) * Items(tensor->shape()).size()));
    }
    for (const wire::Sizes* sizes : Items(block->shapes())) {
      TRY(Sound(sizes->Verify(verifier_), "list of shapes"));
      TRY(Spend(kTableBytes + Text(sizes->name()).size()));
    }
    for (const wire::Operator* op : Items(block->operators())) {
      TRY(Sound(op->Verify(verifier_), "list of operators"));
      TRY(Spend(kTableBytes + Cost(op->inputs()) + Cost(op->outputs())));
      TRY(Fields(*op));
    }
    return {};
  }

  Result<> Fields(const wire::Operator& op) {
    const Table* table = FieldsOf(op);
    if (table == nullptr) return {};
    uint64_t bytes = 0;
    for (size_t slot = 0; const Field& field : Info(static_cast<Op>(op.opcode())).fields) {
      const flatbuffers::voffset_t offset = SlotOffset(slot++);
      const auto sound = [&]<typename T>(T Attributes::*) {
        using Wire = typename WireType<T>::Type;
        if constexpr (std::is_pointer_v<Wire>) {
          using Element = typename std::remove_pointer_t<Wire>::value_type;
          if (!HasVector<Element>(table, offset)) return false;
          bytes +=
              sizeof(Element) * Items(table->GetPointer<const flatbuffers::Vector<Element>*>(offset)).size();
          return true;
        } else {
          return table->VerifyField<Wire>(verifier_, offset, sizeof(Wire));
        }
      };
      TRY(Sound(std::visit(sound, field), "list of attributes"));
    }
    return Spend(bytes);
  }

  const uint8_t* start_;
  flatbuffers::Verifier verifier_;
  Budget budget_;
  uint64_t spent_ = 0;  // On the current block.
};

}  // namespace

Budget::Budget(size_t file_size, const ProgramLimits& limits)
    : operators_(limits.max_operators), max_operators_(limits.max_operators) {
  constexpr uint64_t kBase = 4 << 20, kPerFileByte = 32, kPerOperator = 1024;
  bytes_ = kBase + std::min(SaturatingMul<uint64_t>(file_size, kPerFileByte),
                            SaturatingMul(limits.max_operators, kPerOperator));
}

Result<> Budget::Spend(uint64_t bytes, uint64_t operators) {
  if (operators > operators_) {
    return Fail(ErrorCode::kResourceLimit, "the graph has more than {} operators, the limit", max_operators_);
  }
  if (bytes > bytes_) {
    return Fail(
        ErrorCode::kResourceLimit,
        "the graph has too many tensors, names or repeated parts for its size and the limit on operators");
  }
  operators_ -= operators;
  bytes_ -= bytes;
  return {};
}

Result<std::vector<FileBlock>> OpenFile(std::span<const std::byte> bytes, const ProgramLimits& limits) {
  if (bytes.size() > limits.max_artifact_bytes) {
    return Fail(ErrorCode::kResourceLimit, "the file has {} bytes, over the limit of {}", bytes.size(),
                limits.max_artifact_bytes);
  }
  TRY(CheckIdentifier(bytes));
  return Walk(bytes, limits).File();
}

const flatbuffers::Table* FieldsOf(const wire::Operator& op) {
  return op.attribute_tag() == op.opcode() ? reinterpret_cast<const Table*>(op.attributes()) : nullptr;
}

}  // namespace tosavk::tosa
