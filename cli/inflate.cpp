#include <algorithm>
#include <array>
#include <span>

#include "base/result.h"
#include "cli/zip.h"

namespace tosavk::cli {
namespace {

// Reads zeros past the end and remembers it, so that callers check once per symbol.
class Bits {
 public:
  explicit Bits(std::string_view bytes) : bytes_(bytes) {}

  uint32_t Take(uint32_t count) {
    uint32_t value = 0;
    for (uint32_t i = 0; i < count; ++i, ++position_) {
      if (position_ / 8 < bytes_.size()) value |= ((bytes_[position_ / 8] >> position_ % 8) & 1U) << i;
    }
    return value;
  }
  void SkipToByte() { position_ = (position_ + 7) / 8 * 8; }
  bool overran() const { return position_ > bytes_.size() * 8; }

 private:
  std::string_view bytes_;
  size_t position_ = 0;
};

// A canonical Huffman code: the codes of one length are consecutive, in the order of their symbols.
class Code {
 public:
  static constexpr uint32_t kNone = 0xffff;

  explicit Code(std::span<const uint8_t> lengths) {
    for (uint32_t symbol = 0; symbol < lengths.size(); ++symbol) symbols_[lengths[symbol]].push_back(symbol);
  }

  uint32_t Read(Bits& bits) const {
    size_t rank = 0;  // Among the codes that are at least this long.
    for (size_t length = 1; length < symbols_.size(); ++length) {
      rank = rank * 2 + bits.Take(1);
      if (rank < symbols_[length].size()) return symbols_[length][rank];
      rank -= symbols_[length].size();
    }
    return kNone;
  }

 private:
  std::array<std::vector<uint32_t>, 16> symbols_;
};

class Inflater {
 public:
  Inflater(std::string_view stream, size_t size) : bits_(stream), size_(size) {}

  Result<std::string> Run() && {
    bool sound = true;
    for (bool last = false; sound && !last;) {
      last = bits_.Take(1) != 0;
      const uint32_t kind = bits_.Take(2);
      sound = kind == 0 ? StoredBlock() : kind == 1 ? FixedBlock() : kind == 2 && DynamicBlock();
    }
    if (sound && out_.size() == size_) return std::move(out_);
    return Fail(ErrorCode::kInvalidArgument, "the archive's compressed data is damaged");
  }

 private:
  bool InBounds() const { return !bits_.overran() && out_.size() <= size_; }

  bool StoredBlock() {
    bits_.SkipToByte();
    const uint32_t length = bits_.Take(16);
    if ((bits_.Take(16) ^ length) != 0xffff) return false;
    for (uint32_t i = 0; i < length; ++i) out_ += static_cast<char>(bits_.Take(8));
    return InBounds();
  }

  bool FixedBlock() {
    std::vector<uint8_t> literals(288, 8);
    std::fill(&literals[144], &literals[256], 9);
    std::fill(&literals[256], &literals[280], 7);
    return Symbols(Code(literals), Code(std::vector<uint8_t>(30, 5)));
  }

  bool DynamicBlock() {
    constexpr uint8_t kOrder[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    const uint32_t literals = bits_.Take(5) + 257;
    const uint32_t total = literals + bits_.Take(5) + 1;
    std::array<uint8_t, 19> header{};
    for (const uint8_t symbol : std::span(kOrder).first(bits_.Take(4) + 4)) header[symbol] = bits_.Take(3);

    const Code code(header);
    std::vector<uint8_t> lengths;
    while (lengths.size() < total) {
      const uint32_t symbol = code.Read(bits_);
      if (symbol == Code::kNone || (symbol == 16 && lengths.empty())) return false;
      const uint8_t length = symbol < 16 ? symbol : symbol == 16 ? lengths.back() : 0;
      const uint32_t count = symbol < 16 ? 1 : symbol < 18 ? 3 + bits_.Take(symbol - 14) : 11 + bits_.Take(7);
      lengths.resize(lengths.size() + count, length);
    }
    const std::span all(lengths);
    return all.size() == total && Symbols(Code(all.first(literals)), Code(all.subspan(literals)));
  }

  // Lengths and distances share a scheme: after the first two groups, each group of `group` symbols has
  // one more extra bit than the last.
  uint32_t Expand(uint32_t symbol, uint32_t group) {
    if (symbol < 2 * group) return symbol;
    const uint32_t extra = symbol / group - 1;
    return ((group + symbol % group) << extra) + bits_.Take(extra);
  }

  bool Symbols(const Code& literals, const Code& distances) {
    while (InBounds()) {
      const uint32_t symbol = literals.Read(bits_);
      if (symbol == 256) return InBounds();
      if (symbol < 256) {
        out_ += static_cast<char>(symbol);
        continue;
      }
      if (symbol > 285) return false;
      const uint32_t length = symbol == 285 ? 258 : 3 + Expand(symbol - 257, 4);
      const uint32_t far = distances.Read(bits_);
      if (far > 29) return false;
      const size_t distance = 1 + Expand(far, 2);
      if (distance > out_.size()) return false;
      for (uint32_t i = 0; i < length; ++i) out_ += out_[out_.size() - distance];
    }
    return false;
  }

  Bits bits_;
  size_t size_;
  std::string out_;
};

}  // namespace

Result<std::string> Inflate(std::string_view stream, size_t size) { return Inflater(stream, size).Run(); }

}  // namespace tosavk::cli
