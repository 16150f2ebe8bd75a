#include "cli/arrays.h"

#include "base/element_count.h"
#include "tosa/elements.h"

namespace tosavk::cli {
namespace {

// NumPy has no 4-bit or 48-bit integers, and saves the floats of ml_dtypes as raw bytes.
Array ArrayOf(DType dtype) {
  const bool raw = dtype == DType::kBf16 || dtype == DType::kFp8E4M3 || dtype == DType::kFp8E5M2;
  return {.kind = dtype == DType::kBool ? 'b'
                  : raw                 ? 'V'
                  : IsFloat(dtype)      ? 'f'
                  : IsUnsigned(dtype)   ? 'u'
                                        : 'i',
          .item_bytes = StorageBytes(dtype, 1)};
}

// In Arm's files, an unsigned array as wide as the tensor's type holds its bits: TOSA's integers are
// signless, and NumPy cannot load fp8e5m2.
DType TypeOf(const Array& array, DType wanted, bool unsigned_is_bits) {
  using enum DType;
  const auto is_like = [&](DType type, char kind) {
    return ArrayOf(type).kind == kind && ArrayOf(type).item_bytes == array.item_bytes;
  };
  const bool is_bits = array.kind == 'u' && unsigned_is_bits && ArrayOf(wanted).kind != 'f';
  const char kind =
      is_bits && ArrayOf(wanted).item_bytes == array.item_bytes ? ArrayOf(wanted).kind : array.kind;
  if (kind == 'V') return is_like(wanted, kind) ? wanted : kUnknown;
  for (const DType type :
       {kBool, kInt8, kInt16, kInt32, kInt64, kUint8, kUint16, kUint32, kUint64, kFp16, kFp32, kFp64}) {
    if (is_like(type, kind)) return type;
  }
  return kUnknown;
}

}  // namespace

Outcome<ArrayView> ViewFor(const Array& array, const Port& input, Conversion conversion) {
  const ArrayView view{TypeOf(array, input.dtype, conversion == Conversion::kLossless), array.shape,
                       array.data};
  if (!Accepts(input, view, conversion))
    return WrongCall("input {} must be {}, not {}", Quote(input.name), input.Describe(), FormatType(array));
  return view;
}

Array ToArray(const HostTensor& tensor) {
  Array array = ArrayOf(tensor.dtype);
  array.shape = tensor.shape;
  array.data =
      tensor.dtype == DType::kInt4
          ? tosa::Pack(DType::kInt8, tosa::Unpack(tensor.dtype, tensor.data, ElementCount(tensor.shape)))
          : tensor.data;
  return array;
}

Outcome<HostTensor> ToTensor(Array array, DType raw_type) {
  const DType type = TypeOf(array, raw_type, true);
  if (type == DType::kUnknown) return WrongCall("cannot read {} as {}", FormatType(array), Name(raw_type));
  return HostTensor{"", type, std::move(array.shape), std::move(array.data)};
}

std::string FormatElement(const HostTensor& tensor, size_t index, int digits) {
  const uint64_t bits = tosa::ElementBits(tensor.dtype, tensor.data, index);
  if (IsUnsigned(tensor.dtype)) return Format("{}", bits);
  if (tensor.dtype == DType::kInt64) return Format("{}", static_cast<int64_t>(bits));
  return Format("{:.{}g}", tosa::Decode(tensor.dtype, bits), IsFloat(tensor.dtype) ? digits : 15);
}

}  // namespace tosavk::cli
