#include "compiler/cost/shared_tile.h"

#include "base/arithmetic.h"
#include "base/result.h"

namespace tosavk::compiler {
namespace {

constexpr uint32_t kBankWords = 32;  // One word in each bank.
constexpr uint32_t kGapWords = 4;

}  // namespace

SharedTile SharedTile::ForMatrixUnits(uint32_t rows, uint32_t depth, bool transposed, uint32_t vector_size,
                                      uint32_t vector_words) {
  SharedTile tile;
  tile.lines_ = transposed ? depth : rows;
  tile.vectors_ = (transposed ? rows : depth) / vector_size;
  tile.stride_ = tile.vectors_ + kGapWords / vector_words;
  tile.transposed_ = transposed;
  return tile;
}

SharedTile SharedTile::ForRegisters(uint32_t rows, uint32_t depth, bool transposed, uint32_t vector_size) {
  SharedTile tile;
  tile.lines_ = rows;
  tile.stride_ = tile.vectors_ = depth / vector_size;
  tile.band_ = 4;  // Each invocation reads its columns in runs of four.
  tile.transposed_ = transposed;
  return tile;
}

SharedTile SharedTile::ForResults(uint32_t rows, uint32_t words, uint32_t vector_words) {
  // Rows that start so far apart in the banks suit the way that matrix units spread a store over lanes.
  constexpr uint32_t kSkewWords = 8;
  SharedTile tile;
  tile.lines_ = rows;
  tile.vectors_ = words / vector_words;
  // The gaps let neighbours that read two vectors each use different banks.
  tile.run_ = kBankWords / vector_words;
  tile.gap_ = kGapWords / vector_words;
  const uint32_t with_gaps = words + (words - 1) / kBankWords * kGapWords;
  tile.stride_ = (RoundUp(with_gaps + kSkewWords, 2 * kSkewWords) - kSkewWords) / vector_words;
  return tile;
}

SharedTile SharedTile::At(uint32_t start) const {
  SharedTile moved = *this;
  moved.start_ = start;
  return moved;
}

SharedTile SharedTile::Doubled(uint32_t apart) const {
  SharedTile doubled = *this;
  doubled.twin_ = apart;
  return doubled;
}

std::string SharedTile::Declare(std::string_view name) const {
  return Format(
      "const uint {0}_lines = {1}u, {0}_vectors = {2}u, {0}_stride = {3}u;\nconst bool {0}_transposed = "
      "{4};\n"
      "uint {0}_at(uint line, uint vec) {{ return {5}u + line * {3}u{6} + vec{7}{8}; }}\n",
      name, lines_, vectors_, stride_, transposed_, start_, band_ == 0 ? "" : Format(" + line / {}u", band_),
      run_ == 0 ? "" : Format(" + vec / {}u * {}u", run_, gap_),
      twin_ == 0 ? "" : Format(" + buffer_index * {}u", twin_));
}

}  // namespace tosavk::compiler
