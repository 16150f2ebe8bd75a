#include "tosa/outline.h"

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/mapping.h"
#include "base/result.h"
#include "tosa/file.h"

namespace tosavk::tosa {
namespace {

// The start of each constant is read, since the verifier looks at scalars, which padding may make long.
constexpr uint64_t kReadBytes = 4096;
// Tables can be shared, so a small file may list billions. Past these, the rest has no holes.
constexpr uint64_t kMostTables = 1 << 18;

struct Hole {
  uint64_t begin, end;
};

// Follows a FlatBuffer's offsets through reads of a few bytes. Position 0 stands for what is absent or out of
// reach. It verifies nothing: a wrong hole can only spoil a file that was not sound.
class HoleFinder {
 public:
  explicit HoleFinder(const ByteSource& file) : file_(file) {}

  std::vector<Hole> Run() && {
    for (const uint64_t region : Tables(Read<uint32_t>(0), wire::File::VT_REGIONS)) {
      for (const uint64_t block : Tables(region, wire::Region::VT_BLOCKS)) {
        for (const uint64_t tensor : Tables(block, wire::Block::VT_TENSORS)) AddHole(tensor);
      }
    }
    std::ranges::sort(holes_, {}, &Hole::begin);
    return std::move(holes_);
  }

 private:
  template <typename T>
  T Read(uint64_t position) const {
    T value{};
    const bool fits = SaturatingAdd<uint64_t>(position, sizeof value) <= file_.Size();
    return fits && file_.ReadAt(position, std::as_writable_bytes(std::span(&value, 1))) ? value : T{};
  }

  uint64_t Field(uint64_t table, uint16_t slot) const {
    const uint64_t vtable = table - static_cast<uint64_t>(Read<int32_t>(table));
    const uint16_t offset = slot < Read<uint16_t>(vtable) ? Read<uint16_t>(vtable + slot) : 0;
    return offset == 0 ? 0 : table + offset;
  }

  template <typename T>
  T Scalar(uint64_t position) const {
    return position == 0 ? 0 : Read<T>(position);
  }

  uint64_t Follow(uint64_t position) const { return position + Scalar<uint32_t>(position); }

  std::vector<uint64_t> Tables(uint64_t parent, uint16_t slot) {
    const uint64_t list = Follow(Field(parent, slot));
    std::vector<uint64_t> tables(std::min<uint64_t>(Scalar<uint32_t>(list), tables_left_));
    tables_left_ -= tables.size();
    for (uint64_t entry = list; uint64_t& table : tables) table = Follow(entry += sizeof(uint32_t));
    return tables;
  }

  void AddHole(uint64_t tensor) {
    using T = wire::Tensor;
    const uint64_t data = Follow(Field(tensor, T::VT_DATA)),
                   offset = Scalar<uint64_t>(Field(tensor, T::VT_OFFSET));
    const uint64_t begin = offset > 1 ? offset : data + sizeof(uint32_t);
    const uint64_t size = offset > 1 ? Scalar<uint64_t>(Field(tensor, T::VT_SIZE)) : Scalar<uint32_t>(data);
    if (size <= kReadBytes || SaturatingAdd(begin, size) > file_.Size()) return;
    // The reader widens those, so it needs their values.
    if (Scalar<uint32_t>(Field(tensor, T::VT_TYPE)) == static_cast<uint32_t>(DType::kInt48)) return;
    holes_.push_back({begin + kReadBytes, begin + size});
  }

  const ByteSource& file_;
  uint64_t tables_left_ = kMostTables;
  std::vector<Hole> holes_;
};

}  // namespace

Result<SharedBytes> ReadOutline(const ByteSource& file, const ProgramLimits& limits) {
  TRY(CheckSize(file.Size(), limits));
  // Unlike a vector, this leaves its pages untouched.
  const std::shared_ptr<void> owner(std::calloc(file.Size(), 1), std::free);
  if (!owner) return Fail(ErrorCode::kOutOfMemory, "out of memory");
  const std::span bytes(static_cast<std::byte*>(owner.get()), file.Size());
  uint64_t done = 0;
  for (const Hole& hole : HoleFinder(file).Run()) {
    if (hole.begin > done) TRY(file.ReadAt(done, bytes.subspan(done, hole.begin - done)));
    done = std::max(done, hole.end);
  }
  TRY(file.ReadAt(done, bytes.subspan(done)));
  return Share(bytes, owner);
}

Result<Weights> CompleteOutline(Graph& graph, std::span<const std::byte> outline,
                                std::span<const std::byte> mapped) {
  // False for a constant that the reader has made itself.
  const auto move_to_file = [&](std::span<const std::byte>& data) {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(data.data()) - reinterpret_cast<uintptr_t>(outline.data());
    if (offset < outline.size()) data = mapped.subspan(offset, data.size());
    return offset < outline.size();
  };
  Weights large;
  for (const ValueId id : ChooseWeights(graph)) {
    if (!move_to_file(graph.values[id].data)) continue;
    large.push_back(std::exchange(graph.values[id].data, {}));
    graph.blocks[0].inputs.push_back(id);
  }
  const auto read = [&](std::span<const std::byte>& data) -> Result<> {
    if (!move_to_file(data)) return {};
    const auto copy = std::make_shared<std::vector<std::byte>>(data.size());
    TRY(ConstantSource(data).ReadAt(0, *copy));
    graph.storage.push_back(copy);
    data = *copy;
    return {};
  };
  for (Value& value : graph.values) TRY(read(value.data));
  for (Variable& variable : graph.variables) TRY(read(variable.initial));
  return large;
}

}  // namespace tosavk::tosa
