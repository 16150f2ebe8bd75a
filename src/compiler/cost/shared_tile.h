// A matrix in a workgroup's shared memory, which is an array of vectors of one, two or four words. Only this
// type knows where padding goes to keep neighbours in different banks: it both counts the memory and writes
// the GLSL that addresses it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tosavk::compiler {

class SharedTile {
 public:
  SharedTile() = default;

  // An operand of matrix units. It lies as it does in its tensor: a line is a row of `depth` elements, or if
  // `transposed`, the other way round. A vector has `vector_size` elements.
  static SharedTile ForMatrixUnits(uint32_t rows, uint32_t depth, bool transposed, uint32_t vector_size,
                                   uint32_t vector_words);
  // An operand of ordinary arithmetic. A line is a row, however it lies in its tensor.
  static SharedTile ForRegisters(uint32_t rows, uint32_t depth, bool transposed, uint32_t vector_size);
  // Rows of sums, on their way out.
  static SharedTile ForResults(uint32_t rows, uint32_t words, uint32_t vector_words);

  // The same, starting at another vector than the first.
  SharedTile At(uint32_t start) const;
  // The same, double-buffered with a twin so many vectors on. The GLSL variable `buffer_index`, 0 or 1, says
  // which is in use.
  SharedTile Doubled(uint32_t apart) const;
  // The vector after its last, or its twin's.
  uint32_t End() const { return start_ + twin_ + lines_ * stride_ + (band_ == 0 ? 0 : lines_ / band_); }

  // The constants NAME_lines, NAME_vectors (of a line), NAME_stride (between the lines of a band) and
  // NAME_transposed, and the function NAME_at(line, vec).
  std::string Declare(std::string_view name) const;

 private:
  uint32_t start_ = 0, lines_ = 0, vectors_ = 0, stride_ = 0, twin_ = 0;
  uint32_t band_ = 0;           // If not zero, one vector is skipped after so many lines.
  uint32_t run_ = 0, gap_ = 0;  // If not zero, `gap_` vectors are skipped after each `run_` of a line.
  bool transposed_ = false;
};

}  // namespace tosavk::compiler
