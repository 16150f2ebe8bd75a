#include "tosa/file.h"

#include <algorithm>

#include "tosa/foreign.h"
#include "tosa/reader.h"

namespace tosavk::tosa {
namespace {

using flatbuffers::Table;
using Names = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>;

constexpr size_t kMaxFlatBuffer = FLATBUFFERS_MAX_BUFFER_SIZE - 1;
// What an entry adds to Cost::bytes. A name takes little memory, but is looked up in every enclosing block.
constexpr uint64_t kTableBytes = 128, kNameBytes = 64;

Result<> CheckIdentifier(std::span<const std::byte> bytes) {
  if (bytes.size() >= 8 && wire::FileBufferHasIdentifier(bytes.data())) return {};
  TRY(RefuseForeign(bytes));
  return Fail(ErrorCode::kInvalidArgument, "not a TOSA file: {}",
              bytes.empty() ? "it is empty" : "bytes 4 to 7 are not \"TOSA\"");
}

// The generated verifier follows every reference, however often a file repeats it. So it is given one leaf
// at a time, and the tables above the leaves are checked field by field, within a budget.
class Walk {
 public:
  Walk(std::span<const std::byte> bytes, const ProgramLimits& limits)
      : start_(reinterpret_cast<const uint8_t*>(bytes.data())),
        verifier_(start_, std::min(bytes.size(), kMaxFlatBuffer), {.max_tables = UINT32_MAX}),
        budget_(bytes.size(), limits) {}

  Result<FileGraph> File() && {
    TRY(Sound(verifier_.VerifyOffset<flatbuffers::uoffset_t>(0) != 0, "header"));
    const wire::File* file = wire::GetFile(start_);
    TRY(Sound(Start(file) && AsTable(file)->VerifyOffset(verifier_, wire::File::VT_VERSION) &&
                  file->version() != nullptr && file->version()->Verify(verifier_),
              "version"));
    TRY(CheckVersion(*file->version()));
    TRY(Sound(HasVector(file, wire::File::VT_REGIONS), "list of regions"));
    for (const wire::Region* region : Items(file->regions())) TRY(Region(region));
    if (graph_.blocks.empty()) return Fail(ErrorCode::kInvalidArgument, "the file holds no graph");
    for (size_t i = 0; i < graph_.blocks.size(); ++i)
      graph_.subgraphs.emplace(Text(graph_.blocks[i].table->name()), i);
    if (graph_.subgraphs.contains("main")) graph_.entry = graph_.subgraphs["main"];
    return std::move(graph_);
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

  // On the block that is being checked.
  Result<> Spend(uint64_t bytes, uint64_t operators = 0) {
    graph_.blocks.back().cost += {bytes, operators};
    return budget_.Spend({bytes, operators});
  }

  Result<> SpendOn(const Names* names) {
    if (Items(names).size() > kMaxNames) {
      return Fail(ErrorCode::kResourceLimit,
                  "the graph has a list of {} inputs or outputs, over the limit of {}", names->size(),
                  kMaxNames);
    }
    uint64_t bytes = 0;
    for (const flatbuffers::String* name : Items(names)) bytes += kNameBytes + name->size();
    return Spend(bytes);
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

  Result<> Region(const wire::Region* region) {
    TRY(Sound(Start(region) && HasString(region, wire::Region::VT_NAME) &&
                  HasVector(region, wire::Region::VT_BLOCKS),
              "region"));
    TRY(budget_.Spend({kTableBytes + Text(region->name()).size()}));
    if (!Items(region->blocks()).empty())
      graph_.subgraphs.emplace(Text(region->name()), graph_.blocks.size());
    for (const wire::Block* block : Items(region->blocks())) TRY(Block(block));
    return {};
  }

  Result<> Block(const wire::Block* block) {
    using B = wire::Block;
    graph_.blocks.push_back({block});
    TRY(Sound(Start(block) && HasString(block, B::VT_NAME) && HasVector(block, B::VT_OPERATORS) &&
                  HasVector(block, B::VT_TENSORS) && HasVector(block, B::VT_SHAPES) &&
                  HasVector(block, B::VT_INPUTS) && verifier_.VerifyVectorOfStrings(block->inputs()) &&
                  HasVector(block, B::VT_OUTPUTS) && verifier_.VerifyVectorOfStrings(block->outputs()),
              "block"));
    TRY(Spend(kTableBytes + Text(block->name()).size(), Items(block->operators()).size()));
    TRY(SpendOn(block->inputs()));
    TRY(SpendOn(block->outputs()));
    for (const wire::Tensor* tensor : Items(block->tensors())) {
      TRY(Sound(tensor->Verify(verifier_), "list of tensors"));
      TRY(Spend(kTableBytes + Text(tensor->name()).size() + Text(tensor->variable_name()).size() +
                sizeof(Size) * Items(tensor->shape()).size()));
    }
    for (const wire::Sizes* sizes : Items(block->shapes())) {
      TRY(Sound(sizes->Verify(verifier_), "list of shapes"));
      TRY(Spend(kTableBytes + Text(sizes->name()).size()));
    }
    for (const wire::Operator* op : Items(block->operators())) {
      TRY(Sound(op->Verify(verifier_), "list of operators"));
      TRY(Spend(kTableBytes));
      TRY(SpendOn(op->inputs()));
      TRY(SpendOn(op->outputs()));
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
          if (std::is_same_v<T, BlockId>)
            graph_.blocks.back().runs.push_back(Text(table->GetPointer<const flatbuffers::String*>(offset)));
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
  FileGraph graph_;
};

}  // namespace

Result<FileGraph> OpenFile(std::span<const std::byte> bytes, const ProgramLimits& limits) {
  TRY(CheckIdentifier(bytes));
  return Walk(bytes, limits).File();
}

const flatbuffers::Table* FieldsOf(const wire::Operator& op) {
  return op.attribute_tag() == op.opcode() ? reinterpret_cast<const Table*>(op.attributes()) : nullptr;
}

}  // namespace tosavk::tosa
