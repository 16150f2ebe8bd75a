// Products with quantized weights, in each way that exporters spell them.
#pragma once

#include <string>
#include <vector>

#include "tosa/builder.h"

namespace tosavk::zoo {

struct QuantizedProduct {
  enum class Codes : uint8_t { kBytes, kWithZeroPoints, kNibblesByShift, kNibblesByConcat };
  Codes codes;
  bool k_first;    // The file has [K, N], not [N, K].
  int64_t pieces;  // Weights that are joined...
  bool along_k;    // ...along K, not N.
  int64_t m;

  static constexpr int64_t kBlock = 32, kPieceK = 64, kPieceN = 24;

  int64_t K() const { return kPieceK * (along_k ? pieces : 1); }

  std::string Name() const {
    return "codes " + std::to_string(static_cast<int>(codes)) + (k_first ? ", [K, N], " : ", [N, K], ") +
           std::to_string(pieces) + (along_k ? " along K, m " : " along N, m ") + std::to_string(m);
  }

  // One piece as [blocks, 32, N] or [N, blocks, 32].
  tosa::ValueId Piece(tosa::Builder& b) const {
    using tosa::Op;
    constexpr int64_t kBlocks = kPieceK / kBlock;
    const auto shape = [&](int64_t terms) {
      return k_first ? tosa::Shape{kBlocks, terms, kPieceN} : tosa::Shape{kPieceN, kBlocks, terms};
    };
    const auto bytes = [&](const tosa::Shape& sizes, const std::vector<double>& numbers) {
      return b.Constant(DType::kInt8, sizes, numbers);
    };
    tosa::ValueId weights;
    if (codes >= Codes::kNibblesByShift) {
      const tosa::ValueId packed = b.Random(
          DType::kInt8, k_first ? tosa::Shape{kPieceK / 2, 1, kPieceN} : tosa::Shape{kPieceN, kPieceK / 2, 1},
          -128, 127);
      const tosa::ValueId mask = bytes({1, 1, 1}, {15});
      if (codes == Codes::kNibblesByShift) {
        const tosa::ValueId shifts = bytes(k_first ? tosa::Shape{1, 2, 1} : tosa::Shape{1, 1, 2}, {0, 4});
        weights = b(Op::kBitwiseAnd, {b(Op::kLogicalRightShift, {packed, shifts}), mask});
      } else {
        weights = b(
            Op::kConcat,
            {b(Op::kBitwiseAnd, {packed, mask}), b(Op::kLogicalRightShift, {packed, bytes({1, 1, 1}, {4})})},
            {.axis = k_first ? 1 : 2});
      }
      weights = b.Reshape(weights, shape(kBlock));
    } else {
      weights = b.Random(DType::kInt8, shape(kBlock), -127, 127);
    }
    weights = b.Cast(weights, DType::kFp16);
    if (codes == Codes::kWithZeroPoints)
      weights = b(Op::kSub, {weights, b.Cast(b.Random(DType::kInt8, shape(1), -9, 9), DType::kFp16)});
    return b(Op::kMul, {weights, b.Random(DType::kFp16, shape(1), 0.01, 0.1)});
  }

  tosa::Graph Graph() const {
    tosa::Builder b;
    const tosa::ValueId x = b.Input(DType::kFp16, {1, m, K()});
    std::vector<tosa::ValueId> parts;
    for (int64_t i = 0; i < pieces; ++i)
      parts.push_back(
          b.Reshape(Piece(b), k_first ? tosa::Shape{1, kPieceK, kPieceN} : tosa::Shape{1, kPieceN, kPieceK}));
    const tosa::ValueId joined = b(tosa::Op::kConcat, parts, {.axis = k_first == along_k ? 1 : 2});
    return b.Finish(
        {b(tosa::Op::kMatMul, {x, k_first ? joined : b.Transpose(joined, {0, 2, 1})}, {}, DType::kFp32)});
  }
};

inline std::vector<QuantizedProduct> QuantizedProducts() {
  std::vector<QuantizedProduct> products;
  for (int codes = 0; codes < 4; ++codes) {
    for (const bool k_first : {false, true}) {
      for (const auto& [pieces, along_k] : {std::pair(1, false), {3, false}, {2, true}, {11, false}}) {
        for (const int64_t m : {1, 20})
          products.push_back({static_cast<QuantizedProduct::Codes>(codes), k_first, pieces, along_k, m});
      }
    }
  }
  return products;
}

}  // namespace tosavk::zoo
