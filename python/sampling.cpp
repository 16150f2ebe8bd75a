// Chooses a language model's next token, in a few passes over the logits and with no sort of them.
//
// Each pass works down the columns of a matrix, so it vectorizes with no reordering of sums. `top_p` is met
// by rejection: draw a token, and keep it if the likelier tokens weigh less than `top_p`. Otherwise draw
// again among those, which include all that may be kept. That is exact, and takes 1 - ln(top_p) draws.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <random>

#include "binding.h"

#ifdef TOSAVK_TARGET_CLONES
#define VECTORIZED [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define VECTORIZED
#endif

namespace tosavk::python {
namespace {

constexpr uint32_t kColumns = 256, kGroup = 16;
constexpr float kNever = -INFINITY;

// Aligned, since a vector that straddles two cache lines takes twice as long.
struct alignas(64) Row : std::array<float, kColumns> {};
using Biases = std::vector<std::pair<uint32_t, float>>;

// The logits, and later their weights. Its last row is padded with tokens that are never chosen.
class Matrix {
 public:
  void Resize(size_t count) {
    rows_.resize((count + kColumns - 1) / kColumns);
    if (!rows_.empty()) rows_.back().fill(kNever);
  }
  std::span<float> values() { return {reinterpret_cast<float*>(rows_.data()), rows_.size() * kColumns}; }

 private:
  std::vector<Row> rows_;
};

VECTORIZED void WidenFp16(const int16_t* halves, size_t count, float* out) {
  for (size_t i = 0; i < count; ++i) {
    const int32_t bits = halves[i] << 13;
    const float value = std::bit_cast<float>(bits & 0x8fffffff) * 0x1p112f;
    out[i] = value < -65504 ? kNever : value;
  }
}

VECTORIZED void WidenBf16(const int16_t* halves, size_t count, float* out) {
  for (size_t i = 0; i < count; ++i) out[i] = std::bit_cast<float>(halves[i] << 16);
}

// Group `i` is column `i` of `values`, as a matrix of `kGroup` rows.
VECTORIZED void FindGroupMaxima(const float* __restrict values, size_t groups, float* __restrict maxima) {
  for (size_t i = 0; i < groups; ++i) {
    float most = values[i];
    for (size_t row = 1; row < kGroup; ++row) most = std::max(most, values[row * groups + i]);
    maxima[i] = most;
  }
}

struct Candidate {
  float value;
  uint32_t index;
};

// The `count` largest values and any that tie with the least of them, which comes last. They all lie in the
// groups that have the `count` largest maxima.
std::vector<Candidate> Largest(std::span<const float> values, size_t count) {
  std::vector<Candidate> found;
  const auto consider = [&](size_t index, float least) {
    if (values[index] >= least) found.push_back({values[index], static_cast<uint32_t>(index)});
  };
  if (const size_t groups = values.size() / kGroup; groups < count || values.size() == kColumns) {
    for (size_t index = 0; index < values.size(); ++index)
      consider(index, -std::numeric_limits<float>::max());
  } else {
    Matrix maxima;
    maxima.Resize(groups);
    FindGroupMaxima(values.data(), groups, maxima.values().data());
    const std::vector<Candidate> best = Largest(maxima.values(), count);
    const float least = best.size() < count ? -std::numeric_limits<float>::max() : best.back().value;
    for (const Candidate& group : best) {
      for (size_t index = group.index; index < values.size(); index += groups) consider(index, least);
    }
  }
  if (found.size() < count) return found;
  const auto last = found.begin() + (count - 1);
  std::ranges::nth_element(found, last, std::greater(), &Candidate::value);
  const auto is_less = [&](const Candidate& each) { return each.value < last->value; };
  found.erase(std::remove_if(last + 1, found.end(), is_less), found.end());
  return found;
}

// For x <= 0, within 4 parts in a million. It is zero from -120 down, since subnormals are slow.
inline float Exp2(float x) {
  constexpr float kRounder = 0x1.8p23f + 127;  // Adding it leaves the biased exponent in the low bits.
  x = x > -120 ? x : -127;
  const float rounded = x + kRounder, f = x - (rounded - kRounder);
  const float series =
      1 + f * (0.69314718f + f * (0.24022651f + f * (0.05550411f + f * (0.00961813f + f * 0.00133336f))));
  return series * std::bit_cast<float>(std::bit_cast<uint32_t>(rounded) << 23);
}

// Replaces each logit with its weight, which is 1 for the largest, and sums the columns.
VECTORIZED Row Weigh(std::span<float> values, float largest, float scale) {
  Row sums{};
  for (size_t start = 0; start < values.size(); start += kColumns) {
    float* __restrict row = values.data() + start;
    for (uint32_t i = 0; i < kColumns; ++i) sums[i] += row[i] = Exp2((row[i] - largest) * scale);
  }
  return sums;
}

// The weight of a token that ranks above `pivot`, or else zero. Of two equal ones, the earlier ranks above.
inline float IfAbove(Candidate token, Candidate pivot) {
  const int32_t bar = std::bit_cast<int32_t>(pivot.value) - (token.index < pivot.index);
  return std::bit_cast<int32_t>(token.value) > bar ? token.value : 0;
}

VECTORIZED Row SumsAbove(std::span<const float> weights, Candidate pivot) {
  Row sums{};
  for (uint32_t start = 0; start < weights.size(); start += kColumns) {
    const float* __restrict row = weights.data() + start;
    for (uint32_t i = 0; i < kColumns; ++i) sums[i] += IfAbove({row[i], start + i}, pivot);
  }
  return sums;
}

double Total(const Row& sums) { return std::reduce(sums.begin(), sums.end(), 0.0); }

class Sampler {
 public:
  Sampler(double temperature, size_t top_k, double top_p, float min_p, float penalty, uint64_t seed)
      : temperature_(temperature),
        top_k_(top_k),
        top_p_(top_p),
        min_p_(min_p),
        penalty_(penalty),
        random_(seed) {}

  // These two hold for all later choices. A token is penalized as often as it is given.
  void Penalize(uint32_t token) { penalized_.push_back(token); }
  void Bias(uint32_t token, float bias) { biases_.emplace_back(token, bias); }

  // None if every token is banned. No logit may be NaN or +infinity.
  std::optional<uint32_t> Choose(const Array& logits, const Biases& biases) {
    Adjust(Widen(ViewOf(logits)), biases);
    const bool is_cut = temperature_ > 0 && top_k_ > 0;
    std::vector<Candidate> top = Largest(matrix_.values(), is_cut ? top_k_ : 1);
    if (top.empty()) return std::nullopt;
    std::ranges::sort(top, {}, &Candidate::index);  // Ties go to the earlier token.
    if (temperature_ == 0) return top[0].index;
    const float largest = std::ranges::max(top, {}, &Candidate::value).value;
    if (!is_cut) return Sample(matrix_.values(), largest);
    Matrix few;
    few.Resize(top.size());
    std::ranges::transform(top, few.values().begin(), &Candidate::value);
    return top[Sample(few.values(), largest)].index;
  }

 private:
  std::span<float> Widen(const ArrayView& logits) {
    const bool is_wide = logits.dtype == DType::kFp32;
    if (!is_wide && logits.dtype != DType::kFp16 && logits.dtype != DType::kBf16)
      throw nb::type_error("logits are FP32, FP16 or BF16");
    const size_t count = logits.data.size() / (is_wide ? 4 : 2);
    matrix_.Resize(count);
    float* out = matrix_.values().data();
    if (is_wide) {
      std::copy_n(reinterpret_cast<const float*>(logits.data.data()), count, out);
    } else {
      const auto widen = logits.dtype == DType::kFp16 ? WidenFp16 : WidenBf16;
      widen(reinterpret_cast<const int16_t*>(logits.data.data()), count, out);
    }
    return {out, count};
  }

  // A prompt may have tokens that the model cannot give, such as those for images.
  void Adjust(std::span<float> logits, const Biases& once) const {
    for (const Biases* biases : {&biases_, &once}) {
      for (const auto& [token, bias] : *biases) {
        if (token < logits.size())
          logits[token] = std::min(logits[token] + bias, std::numeric_limits<float>::max());
      }
    }
    const std::array factors{1 / penalty_, penalty_};  // A branch on the sign would be mispredicted.
    for (const uint32_t token : penalized_) {
      if (token < logits.size())
        logits[token] =
            std::min(logits[token] * factors[logits[token] < 0], std::numeric_limits<float>::max());
    }
  }

  uint32_t Sample(std::span<float> values, float largest) {
    const double scale =
        std::clamp<double>(std::numbers::log2e / temperature_, std::numeric_limits<float>::min(),
                           std::numeric_limits<float>::max());
    Row sums = Weigh(values, largest, static_cast<float>(scale));
    const double total = Total(sums), nucleus = top_p_ * total;
    Candidate pivot{min_p_, UINT32_MAX};
    if (min_p_ > 0) sums = SumsAbove(values, pivot);
    while (true) {
      const uint32_t column = Draw(0, kColumns, 1, [&](uint32_t i) { return sums[i]; });
      const uint32_t token =
          Draw(column, values.size(), kColumns, [&](uint32_t i) { return IfAbove({values[i], i}, pivot); });
      pivot = {values[token], token};
      if (top_p_ == 1 || total - pivot.value < nucleus) return token;
      sums = SumsAbove(values, pivot);
      if (Total(sums) < nucleus) return token;
    }
  }

  // One of a range of indices, in proportion to its weight.
  uint32_t Draw(uint32_t first, size_t end, uint32_t step, auto weight_of) {
    totals_.clear();
    double total = 0;
    for (uint32_t i = first; i < end; i += step) totals_.push_back(total += weight_of(i));
    const double share = static_cast<double>((random_() >> 11) + 1) * 0x1p-53;  // Above 0, and at most 1.
    return first + step * (std::ranges::lower_bound(totals_, share * total) - totals_.begin());
  }

  double temperature_;
  size_t top_k_;
  double top_p_;
  float min_p_, penalty_;
  std::mt19937_64 random_;
  std::vector<uint32_t> penalized_;
  Biases biases_;
  Matrix matrix_;
  std::vector<double> totals_;
};

}  // namespace

void BindSampling(nb::module_& module) {
  nb::class_<Sampler>(module, "Sampler")
      .def(nb::init<double, size_t, double, float, float, uint64_t>())
      .def("penalize", &Sampler::Penalize)
      .def("bias", &Sampler::Bias)
      .def("choose", &Sampler::Choose);
}

}  // namespace tosavk::python
