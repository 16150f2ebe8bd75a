// How a contraction is cut into workgroups, and the cost model that chooses the cut.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/device_caps.h"

namespace tosavk::compiler {

struct Contraction {
  int64_t batch = 1, m = 1, n = 1, k = 1;
  DType operand = DType::kUnknown;  // Of a. That of b is the same, or int8 beside int16.
  DType result = DType::kUnknown;
  // The operand is laid out as [batch, k, m] or [batch, k, n].
  bool a_transposed = false, b_transposed = false;
};

// A workgroup computes an m by n tile, k terms at a step. It is a grid of workers (subgroups with
// matrix units, else invocations), each of which owns a part of the tile and a slice of each step.
struct Tiling {
  uint32_t m = 0, n = 0, k = 0;
  uint32_t worker_m = 0, worker_n = 0;
  uint32_t slices = 1;
  uint32_t splits = 1;  // Parts of the whole sum that go to different workgroups, and are added after.
  MatrixShape matrix;   // All zero without matrix units.

  bool UsesMatrix() const { return matrix.m != 0; }
};

std::string Print(const Tiling& tiling);

// What a tiling takes. The kernel is declared from these same figures.
struct TileLayout {
  uint32_t invocations;
  DType shared_type;    // Operands are converted to it on their way into shared memory.
  uint32_t pack_words;  // Shared memory is an array of packs of this many words...
  uint32_t pack;        // ...or this many operand elements.
  uint32_t a_packs, b_packs;
  uint32_t staged_rows;  // Rows of the tile that pass through shared memory at once, on the way out.
  uint32_t staged_stride, shared_packs;
  bool flushes;  // The matrix units' sums are added up outside them after each step.

  uint32_t SharedBytes() const { return shared_packs * pack_words * 4; }
};

// The shared memory of one operand of matrix units, as matrix_tiles.comp lays it out.
uint32_t MatrixTilePacks(uint32_t rows, uint32_t depth, bool transposed, uint32_t pack, uint32_t pack_words);

TileLayout LayOut(const Contraction& contraction, const Tiling& tiling, const DeviceCaps& caps);

// A quick search tries only square tiles of a few sizes, with no slices: about a fortieth of all.
enum class Search : uint8_t { kFull, kQuick };

// The tilings that fit the device. Never empty.
std::vector<Tiling> CandidateTilings(const Contraction& contraction, const DeviceCaps& caps,
                                     Search search = Search::kFull);

// Vulkan reports neither, so NVIDIA's stand for all: 32-bit registers in an invocation and a compute unit.
inline constexpr double kMostRegisters = 255, kUnitRegisters = 65536;

// For each invocation.
struct Registers {
  double least, wanted;
};
Registers EstimateRegisters(const Contraction& contraction, const Tiling& tiling, const TileLayout& layout);

double EstimateCycles(const Contraction& contraction, const Tiling& tiling, const DeviceCaps& caps);

Tiling ChooseTiling(const Contraction& contraction, const DeviceCaps& caps, Search search = Search::kFull);

}  // namespace tosavk::compiler
