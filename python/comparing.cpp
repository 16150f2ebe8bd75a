// How far a result is from the expected one, for the checks of `export` and `convert`.
#include <algorithm>

#include "binding.h"
#include "tosa/compare.h"

namespace tosavk::python {
namespace {

using tosa::Difference;

Difference Compare(const Array& actual, const Array& expected, double single, size_t flips, double slack,
                   double zero_point) {
  const ArrayView got = ViewOf(actual), wanted = ViewOf(expected);
  if (!std::ranges::equal(got.shape, wanted.shape)) throw nb::value_error("the shapes differ");
  const tosa::Tolerance tolerance{.single = single,
                                  .flips = flips,
                                  .slack = slack,
                                  .zero_point = zero_point,
                                  .size_of_zeros = 1,
                                  .saturates = true};
  return WithoutGil([&] { return tosa::Compare(got, wanted, tolerance); });
}

}  // namespace

void BindComparing(nb::module_& module) {
  nb::class_<Difference>(module, "Difference")
      .def_ro("mismatches", &Difference::mismatches)
      .def_ro("not_finite", &Difference::not_finite)
      .def_ro("first_not_finite", &Difference::first_not_finite)
      .def_ro("max_error_at", &Difference::max_error_at)
      .def_ro("rms_relative", &Difference::rms_relative)
      .def_ro("max_relative", &Difference::max_relative)
      .def_ro("max_relative_at", &Difference::max_relative_at)
      .def_ro("over_single", &Difference::over_single);
  module.def("compare", Compare);
}

}  // namespace tosavk::python
