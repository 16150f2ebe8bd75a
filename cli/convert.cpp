#include "cli/convert.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "tosa/elements.h"

namespace tosavk::cli {
namespace {

// NumPy has no 4-bit or 48-bit integers, and saves the floats of ml_dtypes as raw bytes.
Array ArrayOf(DType dtype) {
  const bool raw = dtype == DType::kBf16 || dtype == DType::kFp8E4M3 || dtype == DType::kFp8E5M2;
  return {.kind = dtype == DType::kBool ? 'b'
                  : raw                 ? 'V'
                  : IsFloat(dtype)      ? 'f'
                                        : 'i',
          .item_bytes = StorageBytes(dtype, 1)};
}

// In Arm's files, an unsigned array as wide as the tensor's type holds its bits: TOSA's integers are
// signless, and NumPy cannot load fp8e5m2.
char KindAsBits(const Array& array, DType dtype) {
  const Array native = ArrayOf(dtype);
  const bool bits = array.kind == 'u' && array.item_bytes == native.item_bytes && native.kind != 'f';
  return bits ? native.kind : array.kind;
}

double NumberAt(const Array& array, size_t index, char kind, DType raw_type) {
  uint64_t bits = 0;
  std::memcpy(&bits, &array.data[index * array.item_bytes], array.item_bytes);
  const size_t spare = 64 - 8 * array.item_bytes;
  switch (kind) {
    case 'b': return bits != 0;
    case 'u': return static_cast<double>(bits);
    case 'i': return static_cast<double>(static_cast<int64_t>(bits << spare) >> spare);
    case 'V': return tosa::Decode(raw_type, bits);
    default:
      if (array.item_bytes == 8) return std::bit_cast<double>(bits);
      return tosa::Decode(array.item_bytes == 4 ? DType::kFp32 : DType::kFp16, bits);
  }
}

bool Fits(double number, DType dtype, bool may_round) {
  if (!IsFloat(dtype) && !(number >= -0x1p47 && number < 0x1p47)) return false;
  const double stored = tosa::Decode(dtype, tosa::Encode(dtype, number));
  return stored == number || std::isnan(number) || (may_round && std::isfinite(stored));
}

}  // namespace

size_t Count(const std::vector<int64_t>& shape) {
  size_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

Outcome<HostTensor> ToTensor(Array array, const TensorInfo& input, Conversion conversion) {
  const DType dtype = input.dtype;
  const Array native = ArrayOf(dtype);
  const bool lossless = conversion == Conversion::kLossless;
  if (lossless) array.kind = KindAsBits(array, dtype);
  const bool same_kind = array.kind == native.kind;
  const bool same_type = same_kind && array.item_bytes == native.item_bytes;
  const bool narrows = same_kind && array.item_bytes == 8 && native.item_bytes == 4;
  if (array.shape != input.shape || !(same_type || narrows || (lossless && array.kind != 'V'))) {
    return WrongCall("input {} must be {}, not {}", Quote(input.name), tosavk::FormatType(dtype, input.shape),
                     FormatType(array));
  }
  if (same_type && dtype != DType::kInt4 && dtype != DType::kInt48) {
    return HostTensor{input.name, dtype, input.shape, std::move(array.data)};
  }

  const std::vector<double> numbers = TRY(Numbers(array, dtype));
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (Fits(numbers[i], dtype, narrows && IsFloat(dtype))) continue;
    return WrongCall("input {} must be {}, but element {} of the given {} is {}, which does not fit",
                     Quote(input.name), Name(dtype), i, FormatType(array), numbers[i]);
  }
  if (narrows) {
    Tell("note",
         Format("converted input {} from {} to {}", Quote(input.name), FormatType(array), Name(dtype)));
  }
  return HostTensor{input.name, dtype, input.shape, tosa::Pack(dtype, numbers)};
}

Array ToArray(const HostTensor& tensor) {
  Array array = ArrayOf(tensor.dtype);
  array.shape = tensor.shape;
  array.data = tensor.dtype == DType::kInt4 ? tosa::Pack(DType::kInt8, Numbers(tensor, Count(tensor.shape)))
                                            : tensor.data;
  return array;
}

Outcome<std::vector<double>> Numbers(const Array& array, DType raw_type) {
  const Array native = ArrayOf(raw_type);
  if (array.kind == 'V' && (native.kind != 'V' || native.item_bytes != array.item_bytes)) {
    return WrongCall("cannot read {} as {}", FormatType(array), Name(raw_type));
  }
  std::vector<double> numbers(array.data.size() / array.item_bytes);
  const char kind = KindAsBits(array, raw_type);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = NumberAt(array, i, kind, raw_type);
  return numbers;
}

std::vector<double> Numbers(const HostTensor& tensor, size_t count) {
  return tosa::Unpack(tensor.dtype, tensor.data, count);
}

}  // namespace tosavk::cli
