// One subgroup loads each type of matrix twice, from a table of line numbers and from one of places in a
// line. Each lane writes out what it then holds, and the host looks for the layout that explains all of it.
#include "vulkan/layouts.h"

#include <array>
#include <bit>

#include "base/arithmetic.h"
#include "base/result.h"
#include "vulkan/self_check.h"

namespace tosavk::vulkan {
namespace {

using compiler::AxisLayout;
using compiler::MatrixLayout;
using compiler::MatrixShape;

// No kernel has the registers for more. A lane writes their number, and then their places.
constexpr uint32_t kMostHeld = 32, kWordsOfLane = 1 + 2 * kMostHeld;

struct MatrixType {
  DType element;
  std::string_view use;
  uint32_t lines, length;
};

std::array<MatrixType, 3> TypesOf(const MatrixShape& s) {
  return {{{s.operand, "A", s.m, s.k},
           {s.operand, "B", s.n, s.k},
           {IsFloat(s.operand) ? DType::kFp32 : DType::kInt32, "Accumulator", s.m, s.n}}};
}

// Of a small whole number.
uint32_t BitsOf(DType type, uint32_t number) {
  if (!IsFloat(type) || number == 0) return number;
  const auto wide = std::bit_cast<uint32_t>(static_cast<float>(number));
  return type == DType::kFp32 ? wide : type == DType::kBf16 ? wide >> 16 : (wide >> 13) - ((127 - 15) << 10);
}

// Adds a table to `input`, and gives its first word.
size_t AddTable(const MatrixType& t, bool numbers_lines, std::vector<uint32_t>& input) {
  const uint32_t bits = StorageBits(t.element), count = t.lines * t.length;
  const size_t first = input.size();
  input.resize(first + RoundUp(count * bits, 128U) / 32);
  for (uint32_t i = 0; i < count; ++i)
    input[first + i * bits / 32] |= BitsOf(t.element, numbers_lines ? i / t.length : i % t.length)
                                    << i * bits % 32;
  return first;
}

std::string Dump(const MatrixType& t, std::vector<uint32_t>& input, size_t first_output) {
  const size_t lines = AddTable(t, true, input), along = AddTable(t, false, input);
  const bool is_right = t.use == "B";
  const std::string_view element = t.element == DType::kFp32    ? "float"
                                   : t.element == DType::kInt32 ? "int"
                                                                : compiler::MatrixElementType(t.element);
  return Format(R"(  {{
    coopmat<{0}, gl_ScopeSubgroup, {1}, {2}, gl_MatrixUse{3}> line, along;
    coopMatLoad(line, x, {4}, {6}, gl_CooperativeMatrixLayout{7}Major);
    coopMatLoad(along, x, {5}, {6}, gl_CooperativeMatrixLayout{7}Major);
    const uint at = {8} + gl_SubgroupInvocationID * {9};
    y[at] = line.length();
    for (int e = 0; e < min(line.length(), {10}); ++e) {{
      y[at + 1 + 2 * e] = uint(float(line[e]));
      y[at + 2 + 2 * e] = uint(float(along[e]));
    }}
  }}
)",
                element, is_right ? t.length : t.lines, is_right ? t.lines : t.length, t.use, lines, along,
                t.length * StorageBits(t.element) / 32, is_right ? "Column" : "Row", first_output,
                kWordsOfLane, kMostHeld);
}

std::optional<MatrixLayout> ReadDump(const MatrixType& t, std::span<const uint32_t> words, uint32_t lanes) {
  std::vector<Coordinates> held;
  for (uint32_t lane = 0; lane < lanes; ++lane) {
    const std::span<const uint32_t> own = words.subspan(size_t{lane} * kWordsOfLane);
    if (own[0] != words[0] || own[0] > kMostHeld) return std::nullopt;
    for (uint32_t e = 0; e < own[0]; ++e) held.push_back({own[1 + 2 * e], own[2 + 2 * e]});
  }
  return FitLayout(held, lanes, t.lines, t.length);
}

// One lane's runs make no difference, so it has only the shortest.
std::vector<AxisLayout> AxisLayoutsOf(uint32_t size) {
  std::vector<AxisLayout> layouts = {{1, 1}};
  for (uint32_t lanes = 2; size % lanes == 0; lanes *= 2) {
    for (uint32_t run = 1; size % (lanes * run) == 0; run *= 2) layouts.push_back({lanes, run});
  }
  return layouts;
}

}  // namespace

std::optional<MatrixLayout> FitLayout(std::span<const Coordinates> held, uint32_t lanes, uint32_t lines,
                                      uint32_t length) {
  const auto fits = [&](const MatrixLayout& layout) {
    const uint32_t count = lines * length / layout.Lanes(), in_line = length / layout.along.lanes;
    if (lanes % layout.Lanes() != 0 || held.size() != size_t{lanes} * count) return false;
    for (uint32_t i = 0; i < held.size(); ++i) {
      const uint32_t lane = i / count % layout.Lanes(), e = i % count;
      const uint32_t line = layout.across ? lane % layout.lines.lanes : lane / layout.along.lanes;
      const uint32_t along = layout.across ? lane / layout.lines.lanes : lane % layout.along.lanes;
      if (held[i] != Coordinates{layout.lines.At(line, e / in_line), layout.along.At(along, e % in_line)})
        return false;
    }
    return true;
  };
  for (const bool across : {false, true}) {
    for (const AxisLayout of_lines : AxisLayoutsOf(lines)) {
      for (const AxisLayout along : AxisLayoutsOf(length)) {
        if (const MatrixLayout layout{of_lines, along, across}; fits(layout)) return layout;
      }
    }
  }
  return std::nullopt;
}

Result<std::optional<std::vector<MatrixShape>>> ProbeLayouts(Device& device) {
  std::vector<MatrixShape> shapes = device.Caps().matrices;
  const uint32_t lanes = device.Caps().subgroup_size;
  const size_t words_of_type = size_t{lanes} * kWordsOfLane;
  std::vector<uint32_t> input;
  std::string blocks;
  size_t at = 0;
  for (const MatrixShape& shape : shapes) {
    for (const MatrixType& type : TypesOf(shape))
      blocks += Dump(type, input, std::exchange(at, at + words_of_type));
  }
  const std::optional<std::vector<uint32_t>> output = TRY(RunKernel(
      device, MatrixKernel(device.Caps(), Format("void main() {{\n{}}}", blocks)), std::move(input), at));
  if (!output) return std::nullopt;

  at = 0;
  const auto read = [&](const MatrixType& type) {
    return ReadDump(type, std::span(*output).subspan(std::exchange(at, at + words_of_type)), lanes);
  };
  for (MatrixShape& shape : shapes) {
    const std::array<MatrixType, 3> types = TypesOf(shape);
    const std::optional<MatrixLayout> left = read(types[0]), right = read(types[1]), sums = read(types[2]);
    if (left && right && sums && !sums->across && sums->Lanes() == lanes)
      shape.lanes = {*left, *right, *sums};
  }
  return shapes;
}

}  // namespace tosavk::vulkan
