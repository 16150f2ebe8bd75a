#include "cli/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "base/arithmetic.h"
#include "base/result.h"

namespace tosavk::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 64;

// A header may have no further key, so a second space is what marks a file as written here.
constexpr std::string_view kOwnEnd = "),  }";

std::string_view Skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dictionary. Gives its text from the value of `key` on.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  return at == std::string_view::npos ? "" : Skip(Skip(header.substr(at + key.size()), "'\""), ": ");
}

std::optional<std::vector<int64_t>> ParseShape(std::string_view text) {
  if (!text.starts_with('(')) return std::nullopt;
  std::vector<int64_t> shape;
  for (text = Skip(text.substr(1), " "); !text.starts_with(')');) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
    if (error != std::errc() || size < 0 || shape.size() == kMaxRank) return std::nullopt;
    shape.push_back(size);
    text = Skip(text.substr(end - text.data()), "L, ");  // Python 2 wrote "3L".
  }
  return shape;
}

// Reads a type such as '<f4', and says whether it is big-endian.
Result<bool> ParseType(std::string_view text, Array& array) {
  const std::string_view type = Skip(text, "'\"").substr(0, Skip(text, "'\"").find_first_of("'\""));
  constexpr std::string_view kKnown[] = {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4",
                                         "u8", "f1", "f2", "f4", "f8", "V1", "V2"};
  const std::string_view code = Skip(type, "<>|=");
  if (std::ranges::find(kKnown, code) == std::end(kKnown)) {
    return Fail(ErrorCode::kInvalidArgument, "it holds the NumPy type {}, not plain numbers", Quote(type));
  }
  array.kind = code == "f1" ? 'V' : code[0];  // ml_dtypes calls one of its 8-bit floats "f1".
  array.item_bytes = code[1] - '0';
  return type.starts_with('>');
}

void CopyFromFortranOrder(const std::byte* source, Array& array) {
  const size_t rank = array.shape.size();
  std::vector<size_t> strides(rank, array.item_bytes);
  for (size_t axis = 1; axis < rank; ++axis) strides[axis] = strides[axis - 1] * array.shape[axis - 1];
  std::vector<int64_t> index(rank);
  size_t from = 0;
  for (size_t to = 0; to < array.data.size(); to += array.item_bytes) {
    std::memcpy(&array.data[to], source + from, array.item_bytes);
    for (size_t axis = rank; axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < array.shape[axis]) break;
      from -= strides[axis] * array.shape[axis];
      index[axis] = 0;
    }
  }
}

std::string JoinSizes(const std::vector<int64_t>& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += Format("{}{}", sizes.empty() ? "" : ",", size);
  return sizes;
}

}  // namespace

std::string FormatType(const Array& array) {
  if (array.kind == 'b') return Format("bool[{}]", JoinSizes(array.shape));
  const char* kind = array.kind == 'f'   ? "float"
                     : array.kind == 'i' ? "int"
                     : array.kind == 'u' ? "uint"
                                         : "void";
  return Format("{}{}[{}]", kind, array.item_bytes * 8, JoinSizes(array.shape));
}

Result<Array> ParseNpy(std::string_view file) {
  if (!file.starts_with(kMagic)) {
    return Fail(ErrorCode::kInvalidArgument, "it is not a NumPy file; save the array with numpy.save");
  }
  const auto cut_off = Fail(ErrorCode::kInvalidArgument, "it is cut off in its header");
  if (file.size() < 12) return cut_off;
  const int version = static_cast<uint8_t>(file[6]);
  if (version < 1 || version > 3) {
    return Fail(ErrorCode::kInvalidArgument, "it has the unknown .npy version {}", version);
  }
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[8], length_bytes);
  file.remove_prefix(8 + length_bytes);
  if (length > file.size()) return cut_off;
  const std::string_view header = file.substr(0, length), body = file.substr(length);

  Array array;
  const std::string_view type = ValueOf(header, "descr"), order = ValueOf(header, "fortran_order");
  if (type.starts_with('[')) return Fail(ErrorCode::kInvalidArgument, "it holds records, not plain numbers");
  std::optional<std::vector<int64_t>> shape = ParseShape(ValueOf(header, "shape"));
  if (type.empty() || !shape || !(order.starts_with("True") || order.starts_with("False"))) {
    return Fail(ErrorCode::kInvalidArgument, "its header is damaged");
  }
  const bool big_endian = TRY(ParseType(type, array));
  array.shape = *std::move(shape);

  uint64_t bytes = array.item_bytes;
  for (const int64_t size : array.shape) bytes = SaturatingMul(bytes, static_cast<uint64_t>(size));
  if (bytes > body.size()) {
    return Fail(ErrorCode::kInvalidArgument, "it is cut off: {} needs more than its {} bytes of data",
                FormatType(array), body.size());
  }
  const auto* source = reinterpret_cast<const std::byte*>(body.data());
  array.data.assign(source, source + bytes);
  if (order.starts_with("True")) CopyFromFortranOrder(source, array);
  if (big_endian) {
    for (size_t at = 0; at < bytes; at += array.item_bytes) {
      std::reverse(array.data.data() + at, array.data.data() + at + array.item_bytes);
    }
  }
  return array;
}

bool IsOwnNpy(std::string_view head) {
  return head.starts_with(kMagic) && head.substr(0, head.find('\n', kMagic.size() + 4)).contains(kOwnEnd);
}

std::string WriteNpy(const Array& array) {
  std::string header =
      Format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}{}", array.kind, array.item_bytes,
             JoinSizes(array.shape), array.shape.size() == 1 ? "," : "", kOwnEnd);
  // The data starts at a multiple of 64, after ten bytes, the header and a newline.
  header.resize(RoundUp(header.size() + 11, 64) - 11, ' ');
  header += '\n';
  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  file += header;
  file.append(reinterpret_cast<const char*>(array.data.data()), array.data.size());
  return file;
}

}  // namespace tosavk::cli
