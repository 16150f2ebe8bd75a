// The quantizer, for llm/_sources/blocks.py, which makes arrays of the sizes that it needs.
#include "binding.h"
#include "tosa/blocks.h"

namespace tosavk::python {
namespace {

template <typename T>
using Flat = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <typename T>
std::span<T> SpanOf(const Flat<T>& array) {
  return {array.data(), array.size()};
}

bool QuantizeRows(const Array& matrix, const Flat<const float>& importance, int bits, int64_t block,
                  const Flat<uint8_t>& codes, const Flat<uint16_t>& scales, const Flat<uint16_t>& offsets,
                  const Flat<int16_t>& multipliers, const Flat<uint8_t>& high) {
  const tosa::RowBlocks out = {bits,           block,           SpanOf(codes),      SpanOf(high),
                               SpanOf(scales), SpanOf(offsets), SpanOf(multipliers)};
  const auto& [type, shape, data] = matrix;
  return WithoutGil(
      [&] { return tosa::QuantizeRows(TypeNamed(type), ToSpan(data), SpanOf(importance), out); });
}

}  // namespace

void BindQuantizing(nb::module_& module) {
  module.attr("SCALE_UNIT") = tosa::kScaleUnit;
  module.def("quantize_rows", QuantizeRows);
}

}  // namespace tosavk::python
