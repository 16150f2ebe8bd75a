// Our functions on a driver whose built-in ones are as wrong as Vulkan allows. The bounds are TOSA's for
// fp32, and the exact values are the C library's in double precision.
#include <gtest/gtest.h>

#include <cmath>
#include <regex>

#include "base/result.h"
#include "tests/kernels/runner.h"
#include "tosa/builder.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;

// Vulkan allows 2.5 ULP for division, and 3 + 2|x| for exp and exp2. These are within a half and within
// one of exact on any device, and then move the rest of the way in the direction LEAN. It also allows fma
// to round twice.
constexpr std::string_view kLooseBuiltIns = R"(
float loose_quotient(float a, float b) {
  if (a == 0.0) return a;
  int above, below, bits = 0;
  int rest = int(frexp(abs(a), above) * 16777216.0), divisor = int(frexp(abs(b), below) * 16777216.0);
  if (rest < divisor) rest *= 2, --above;
  for (int i = 0; i < 24; ++i) {
    bits = 2 * bits + int(rest >= divisor);
    rest = 2 * (rest >= divisor ? rest - divisor : rest);
  }
  return sign(a) * sign(b) * ldexp(float(bits + int(rest >= divisor) + 2 * LEAN), above - below - 23);
}
float loose_power(float x, float twos, float r) {
  float series = 1.0 / 40320.0;
  for (float term = 5040.0, n = 7.0; n >= 2.0; term /= n, n -= 1.0) series = series * r + 1.0 / term;
  precise float near = 1.0 + (r + r * r * series);
  return intBitsToFloat(floatBitsToInt(ldexp(near, int(twos))) + LEAN * int(2.0 + 2.0 * abs(x)));
}
float loose_exp(float x) {
  precise float twos = roundEven(x * 1.44269504), r = x - twos * 0.693359375 + twos * 2.12194440e-4;
  return loose_power(x, twos, r);
}
float loose_exp2(float x) { return loose_power(x, roundEven(x), (x - roundEven(x)) * 0.693147181); }
float loose_fma(float a, float b, float c) {
  precise float product = a * b, sum = (abs(product) < 1.17549435e-38 ? 0.0 : product) + c;
  return sum;
}
#define fma loose_fma
#define exp loose_exp
#define exp2 loose_exp2
)";

void Loosen(Kernel& kernel, int lean) {
  std::string& source = kernel.source;
  source = std::regex_replace(source, std::regex("return a / b;"), "return loose_quotient(a, b);");
  source.insert(source.find("layout(local_size_x"), Format("#define LEAN {}{}", lean, kLooseBuiltIns));
}

double Ulp(double value) { return std::ldexp(1, std::ilogb(value) - 23); }

double Bound(double value, double times, double least) {
  return 0x1p-23 * std::max(std::abs(value) * times, least);
}

constexpr double kPower = -2.75;

struct Function {
  Op op;
  double low, high;  // Inputs are spread evenly over the logarithms of their sizes.
  bool negative_too;
  double (*exact)(double x);
  double (*bound)(double x, double y);
};

const Function kFunctions[] = {
    {Op::kReciprocal, 1e-30, 1e30, true, [](double x) { return 1 / x; },
     [](double, double y) { return Ulp(y); }},
    {Op::kExp, 1e-3, 80, true, [](double x) { return std::exp(x); },
     [](double x, double y) { return Bound(y, 3 + 2 * std::abs(x), 0); }},
    {Op::kLog, 0.05, 20, false, [](double x) { return std::log(x); },
     [](double, double y) { return Bound(y, 5, 0.5); }},
    {Op::kPow, 0.01, 100, false, [](double x) { return std::pow(x, kPower); },
     [](double x, double y) {
       const double exponent = kPower * std::log(x), error = Bound(exponent, 5.5, std::abs(0.55 * kPower));
       return y * std::expm1(error) + Bound(y, 3 + 2 * std::abs(exponent + error), 0);
     }},
    {Op::kSigmoid, 1e-3, 80, true, [](double x) { return 1 / (1 + std::exp(-x)); },
     [](double x, double y) { return Bound(y, 2 * (1 + std::abs(x)), 0); }},
    // Far past where a quotient of exponentials would overflow.
    {Op::kTanh, 1e-3, 1e4, true, [](double x) { return std::tanh(x); },
     [](double x, double y) { return Bound(y, 4 * (3 + 2 * std::abs(x)), 0.5); }},
    {Op::kErf, 1e-2, 10, true, [](double x) { return std::erf(x); },
     [](double, double y) { return 5 * Ulp(y); }},
    {Op::kErf, 1.2e-38, 1e-2, true, [](double x) { return std::erf(x); },
     [](double, double y) { return 5 * Ulp(y); }},
};

constexpr int64_t kCount = 20000;

tosa::Graph GraphOf(Op op) {
  tosa::Builder b;
  tosa::Builder::Values operands = {b.Input(DType::kFp32, {kCount})};
  if (op == Op::kPow) operands.push_back(b.Constant(DType::kFp32, {1}, {kPower}));
  return b.Finish({b(op, operands)});
}

TEST(BuiltIns, AsWrongAsVulkanAllowsTheyStillMeetTosasBounds) {
  int changed = 0;
  for (const auto& [op, low, high, negative_too, exact, bound] : kFunctions) {
    Numbers inputs;
    for (int64_t i = 0; i < kCount; ++i) {
      const auto size = static_cast<float>(low * std::pow(high / low, static_cast<double>(i) / kCount));
      inputs.push_back(negative_too && i % 2 != 0 ? -size : size);
    }
    std::vector<Numbers> results;
    for (const int lean : {-1, 1}) {
      const auto loosen = [&](Plan& plan) { Loosen(plan.kernels.at(0), lean); };
      const Numbers& got = results.emplace_back(RunGraph(GraphOf(op), {inputs}, {.edit_plan = loosen})[0]);
      double worst = 0;
      for (int64_t i = 0; i < kCount; ++i) {
        const double y = exact(inputs[i]), share = std::abs(got[i] - y) / bound(inputs[i], y);
        if (!(share <= worst)) worst = std::isnan(share) ? INFINITY : share;
      }
      EXPECT_LE(worst, 1) << "operator " << static_cast<int>(op) << ", leaning " << lean;
    }
    changed += results[0] != results[1] ? 1 : 0;
  }
  EXPECT_GE(changed, 5);  // The other two refine their quotients.
}

// The importer's exact quotients rest on a reciprocal that is all but the nearest.
TEST(BuiltIns, AsWrongAsVulkanAllowsReciprocalsAreNearestAndMeansExact) {
  constexpr int32_t kWidth = 500;
  Numbers divisors;
  for (int64_t i = 0; i < kCount; ++i)
    divisors.push_back(static_cast<float>(1 + static_cast<double>(i) / kCount));
  // The padding leaves the windows every count from the width down to 1.
  tosa::Builder b;
  const tosa::Graph pool =
      b.Finish({b(Op::kAvgPool2d, {b.Input(DType::kFp32, {1, 1, kWidth, 1})},
                  {.kernel = {1, kWidth}, .stride = {1, 1}, .pad = {0, 0, 0, kWidth - 1}})});
  for (const int lean : {-1, 1}) {
    const auto loosen = [&](Plan& plan) {
      for (Kernel& kernel : plan.kernels) Loosen(kernel, lean);
    };
    const Numbers inverses = RunGraph(GraphOf(Op::kReciprocal), {divisors}, {.edit_plan = loosen})[0];
    for (int64_t i = 0; i < kCount; ++i) ASSERT_NEAR(inverses[i], 1 / divisors[i], 0.502 * Ulp(0.5));
    for (const double level : {1.0, -3.0, 1023.0}) {
      const Numbers row(kWidth, level);
      EXPECT_EQ(RunGraph(pool, {row}, {.edit_plan = loosen})[0], row);
    }
  }
}

TEST(BuiltIns, ThoseThatCannotMeetABoundAreNeverCalled) {
  const std::regex loose(R"(\b(tanh|sinh|cosh|sin|cos|log|log2|pow|sqrt)\()"), comment("//.*");
  for (const Op op : {Op::kTanh, Op::kSigmoid, Op::kSin, Op::kCos, Op::kLog, Op::kPow, Op::kErf}) {
    const std::string source = Compile(GraphOf(op), {}).value().kernels.at(0).source;
    EXPECT_FALSE(std::regex_search(std::regex_replace(source, comment, ""), loose)) << source;
  }
}

}  // namespace
}  // namespace tosavk::compiler
