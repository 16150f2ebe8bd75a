#include "tosa/blocks.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "base/large_bytes.h"
#include "base/parallel.h"
#include "tosa/block_search.h"
#include "tosa/elements.h"

namespace tosavk::tosa {
namespace {

using enum DType;

// Scales are normal FP16 numbers, which no device flushes. Where that would coarsen the whole weight, an FP32
// one gets FP32 scales, and an FP16 one a further factor.
constexpr float kLeastNormalHalf = 0x1p-14F, kLeastPeakOfHalves = 0x1p-12F, kLargestHalf = 65504;

using Numbers = std::span<const float>;

// Every 16-bit float, since decoding each weight would take most of the time.
const std::vector<float>& HalvesOf(DType type) {
  const auto decode_all = [](DType half) {
    std::vector<float> numbers(1 << 16);
    for (size_t bits = 0; bits < numbers.size(); ++bits)
      numbers[bits] = static_cast<float>(Decode(half, bits));
    return numbers;
  };
  static const std::vector<float> fp16 = decode_all(kFp16), bf16 = decode_all(kBf16);
  return type == kFp16 ? fp16 : bf16;
}

// Fills `numbers` with elements of `data` that lie `step` apart.
void ReadFloats(DType type, const std::byte* data, int64_t at, int64_t step, std::span<float> numbers) {
  const float* halves = type == kFp32 ? nullptr : HalvesOf(type).data();
  for (float& number : numbers) {
    if (halves) {
      uint16_t bits = 0;
      std::memcpy(&bits, data + at * sizeof bits, sizeof bits);
      number = halves[bits];
    } else {
      std::memcpy(&number, data + at * sizeof number, sizeof number);
    }
    at += step;
  }
}

// Calls `visit` with each block and its place among [outer, inner, blocks], in an order that suits the cache.
void ForEachBlock(const Value& weight, const WeightMatrix& matrix, const auto& visit) {
  const int64_t blocks = matrix.terms / matrix.block, step = matrix.inner;
  std::vector<float> numbers(matrix.block);
  for (int64_t i = 0; i < matrix.Count() / matrix.block; ++i) {
    const int64_t column = i % step, run = i / step;
    ReadFloats(weight.type, weight.data.data(), run * matrix.block * step + column, step, numbers);
    visit(numbers, (run / blocks * step + column) * blocks + run % blocks);
  }
}

struct Grid {
  float lowest, highest;

  int Code(float number, float per_step) const {
    return static_cast<int>(NearestCode(number * per_step, lowest, highest));
  }

  // The largest weight goes to the lowest code, whatever its sign, since that end reaches further. With few
  // codes, the scale that fits those best is clearly better.
  float Scale(Numbers numbers) const {
    float peak = 0, sum = 0;
    for (const float number : numbers) {
      peak = std::abs(number) > std::abs(peak) ? number : peak;
      sum += number * 0;
    }
    if (!std::isfinite(sum)) return sum;
    if (!std::isnormal(peak / lowest)) return 0;
    if (-lowest > kNibbleZero) return peak / lowest;
    double overlap = 0, norm = 0;
    for (const float number : numbers) {
      const double code = Code(number, lowest / peak);
      overlap += code * number;
      norm += code * code;
    }
    return static_cast<float>(overlap / norm);
  }
};

constexpr Grid kBytes = {-127, 127};

// Quantizes rows one at a time, for `QuantizeRows`.
class RowQuantizer {
 public:
  RowQuantizer(int64_t terms, const RowBlocks& out) : terms_(terms), blocks_(terms / out.block), out_(out) {}

  bool WriteBytes(int64_t row, Numbers numbers) const {
    for (int64_t i = 0; i < blocks_; ++i) {
      const Numbers block = Block(numbers, i);
      const float scale = Store(kBytes.Scale(block), out_.scales[row * blocks_ + i]);
      if (!std::isfinite(scale)) return false;
      uint8_t* code = &out_.codes[(row * blocks_ + i) * out_.block];
      for (const float number : block) *code++ = static_cast<uint8_t>(kBytes.Code(number, 1 / scale));
    }
    return true;
  }

  bool WriteNibbles(int64_t row, Numbers numbers, Numbers importance) const {
    if (!std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); })) return false;
    const auto highest = static_cast<float>((1 << out_.bits) - 1);
    std::vector<BlockFit> fits;
    float most_scale = 0, most_offset = 0;
    for (int64_t i = 0; i < blocks_; ++i) {
      const BlockFit& fit = fits.emplace_back(FitBlock(Block(numbers, i), Block(importance, i), highest));
      most_scale = std::max(most_scale, fit.scale);
      most_offset = std::max(most_offset, std::abs(fit.offset));
    }
    const float scale_step = Store(most_scale / UINT8_MAX, out_.scales[row]);
    const float offset_step = Store(most_offset / INT8_MAX, out_.offsets[row]);
    if (!std::isfinite(scale_step + offset_step)) return false;

    for (int64_t i = 0; i < blocks_; ++i) {
      const BlockFit& fit = fits[i];
      const float scale_steps = NearestCode(fit.scale / scale_step, 1, UINT8_MAX);
      const float scale = scale_steps * scale_step;
      // The offset makes up for the rounding of the scale, where that matters most.
      const float offset = fit.offset + (fit.scale - scale) * fit.mean_code;
      const float offset_steps = NearestCode(offset / offset_step, INT8_MIN, INT8_MAX);
      out_.multipliers[row * blocks_ + i] = static_cast<int16_t>(offset_steps * 256 + scale_steps);
      int64_t at = row * terms_ + i * out_.block;
      for (const float number : Block(numbers, i))
        Put(at++, static_cast<int>(NearestCode((number - offset_steps * offset_step) / scale, 0, highest)));
    }
    return true;
  }

 private:
  Numbers Block(Numbers row, int64_t index) const { return row.subspan(index * out_.block, out_.block); }

  // Gives the scale that `bits` then stand for, which is never zero.
  static float Store(float scale, uint16_t& bits) {
    const float held = std::copysign(std::max(std::abs(scale) / kScaleUnit, kLeastNormalHalf), scale);
    bits = static_cast<uint16_t>(Encode(kFp16, held));
    return HalvesOf(kFp16)[bits] * kScaleUnit;
  }

  void Put(int64_t at, int code) const {
    out_.codes[at / 2] |= (code & 15) << (at % 2 * 4);
    const int64_t bit = at * (out_.bits - 4);
    if (out_.bits > 4) out_.high[bit / 8] |= (code >> 4) << (bit % 8);
  }

  int64_t terms_, blocks_;
  RowBlocks out_;
};

}  // namespace

std::optional<Quantized> Quantize(const Value& weight, const WeightMatrix& matrix, DType type,
                                  ConstantCache& cache) {
  const Grid grid = type == kInt8 ? kBytes : Grid{-kNibbleZero, kNibbleZero - 1};
  const int64_t count = matrix.Count();
  std::vector<double> scales(count / matrix.block);
  ForEachBlock(weight, matrix, [&](Numbers numbers, int64_t place) { scales[place] = grid.Scale(numbers); });
  double peak = 0;
  for (const double scale : scales) {
    if (!std::isfinite(scale)) return std::nullopt;
    peak = std::max(peak, std::abs(scale));
  }
  // Rounding a scale up could make its largest weight overflow.
  const bool is_large = peak * grid.highest >= kLargestHalf / 2, is_small = peak < kLeastPeakOfHalves;
  if (weight.type == kFp16 && is_large) return std::nullopt;
  const DType scale_type = weight.type == kFp32 && !is_large && !is_small ? kFp16 : weight.type;
  const float factor = weight.type == kFp16 && is_small ? kLeastNormalHalf : 1;
  if (scale_type == kFp16) {
    for (double& scale : scales)
      scale = std::copysign(std::max<double>(std::abs(scale) / factor, kLeastNormalHalf), scale);
  }

  std::vector<std::byte> codes = LargeBytes(StorageBytes(type, count)), stored = Pack(scale_type, scales);
  ForEachBlock(weight, matrix, [&](Numbers numbers, int64_t place) {
    const auto scale = static_cast<float>(Decode(scale_type, ElementBits(scale_type, stored, place)));
    const float per_step = std::isnormal(scale) ? 1 / (scale * factor) : 0;
    std::byte* out = &codes[place * matrix.block * StorageBits(type) / 8];
    for (size_t i = 0; i < numbers.size(); ++i) {
      const int code = grid.Code(numbers[i], per_step);
      if (type == kInt8) {
        out[i] = static_cast<std::byte>(code);
      } else {
        out[i / 2] |= static_cast<std::byte>((code + kNibbleZero) << (i % 2 * 4));
      }
    }
  });
  return Quantized{cache.AddDerived(weight.data, std::move(codes)),
                   cache.AddDerived(weight.data, std::move(stored)), type, scale_type, factor};
}

bool QuantizeRows(DType type, std::span<const std::byte> data, Numbers importance, const RowBlocks& out) {
  constexpr int64_t kWeightsPerTask = 1 << 16;
  const int64_t terms = std::ssize(importance), rows = std::ssize(data) / StorageBytes(type, terms);
  const int64_t rows_per_task = CeilDiv(kWeightsPerTask, terms);
  const RowQuantizer quantizer(terms, out);
  std::atomic<bool> fits = true;
  InParallel(CeilDiv(rows, rows_per_task), [&](int64_t task) {
    std::vector<float> numbers(terms);
    for (int64_t row = task * rows_per_task; row < std::min(rows, (task + 1) * rows_per_task); ++row) {
      ReadFloats(type, data.data(), row * terms, 1, numbers);
      const bool is_written = out.bits == 8 ? quantizer.WriteBytes(row, numbers)
                                            : quantizer.WriteNibbles(row, numbers, importance);
      if (!is_written) fits = false;
    }
  });
  return fits;
}

}  // namespace tosavk::tosa
