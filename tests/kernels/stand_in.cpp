#include "tests/kernels/stand_in.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <regex>

#include "base/result.h"
#include "tests/compiler/devices.h"

namespace tosavk::compiler {
namespace {

using enum MatrixUse;
using vulkan::Coordinates;

constexpr std::string_view kSubgroups = R"(
#define LANE (gl_LocalInvocationIndex % SUBGROUP_SIZE)
#define SUBGROUP (gl_LocalInvocationIndex / SUBGROUP_SIZE)
shared uint shuffled[INVOCATIONS];
uint shuffle(uint value, uint lane) {
  barrier();
  shuffled[gl_LocalInvocationIndex] = value;
  barrier();
  return shuffled[SUBGROUP * SUBGROUP_SIZE + lane];
}
int shuffle(int value, uint lane) { return int(shuffle(uint(value), lane)); }
float shuffle(float value, uint lane) { return uintBitsToFloat(shuffle(floatBitsToUint(value), lane)); }
#define gl_SubgroupID SUBGROUP
#define gl_SubgroupInvocationID LANE
#define subgroupShuffle shuffle
#define subgroupShuffleXor(value, mask) shuffle(value, LANE ^ (mask))
)";

// A matrix is an array of the lane's elements. A spare one tells the right operand from the left.
// X_place(e) is an element's line times the length of a line, plus its place in that.
constexpr std::string_view kMatrices = R"(
#define left_t operand_t[left_held]
#define right_t operand_t[right_held + 1u]
#define sums_t sum_t[sums_held]
shared sum_t lefts[INVOCATIONS / SUBGROUP_SIZE][FRAG_M * FRAG_K];
shared sum_t rights[INVOCATIONS / SUBGROUP_SIZE][FRAG_N * FRAG_K];

sums_t filled_sums(sum_t value) {
  sums_t sums;
  UNROLLED(e, sums_held) sums[e] = value;
  return sums;
}

operand_t tile_element(uint start, uint stride, bool by_lines, uint at) {
  const uint line = by_lines ? at / FRAG_K : at % FRAG_K, along = by_lines ? at % FRAG_K : at / FRAG_K;
  const vector_t vec = tile[start + line * stride + along / VECTOR_SIZE];
  return ELEMENT(vec, along % VECTOR_SIZE);
}
void load_matrix(out left_t m, uint start, uint stride, bool row_major) {
  UNROLLED(e, left_held) m[e] = tile_element(start, stride, row_major, left_place(e));
}
void load_matrix(out right_t m, uint start, uint stride, bool row_major) {
  UNROLLED(e, right_held) m[e] = tile_element(start, stride, !row_major, right_place(e));
}
#define coopMatLoad(m, from, start, stride, order) \
  load_matrix(m, start, stride, (order) == gl_CooperativeMatrixLayoutRowMajor)

// Lanes that should hold copies, and do not, spoil their sums.
sums_t multiply_matrices(left_t a, right_t b, sums_t sums) {
  barrier();
  UNROLLED(e, left_held) lefts[SUBGROUP][left_place(e)] = sum_t(a[e]);
  UNROLLED(e, right_held) rights[SUBGROUP][right_place(e)] = sum_t(b[e]);
  barrier();
  sum_t apart = sum_t(0);
  UNROLLED(e, left_held) apart += abs(lefts[SUBGROUP][left_place(e)] - sum_t(a[e]));
  UNROLLED(e, right_held) apart += abs(rights[SUBGROUP][right_place(e)] - sum_t(b[e]));
  UNROLLED(e, sums_held) sums[e] += apart;
  [[dont_unroll]] for (uint k = 0u; k < FRAG_K + OPAQUE_ZERO; ++k) UNROLLED(e, sums_held) {
    sums[e] += lefts[SUBGROUP][sums_place(e) / FRAG_N * FRAG_K + k] * rights[SUBGROUP][sums_place(e) % FRAG_N * FRAG_K + k];
  }
  return sums;
}
#define coopMatMulAdd multiply_matrices
)";

Coordinates OnRdna3(const MatrixShape&, MatrixUse use, uint32_t lane, uint32_t e) {
  return use == kSums ? Coordinates{2 * e + lane / 16, lane % 16} : Coordinates{lane % 16, e};
}

Coordinates OnRdna4(const MatrixShape&, MatrixUse use, uint32_t lane, uint32_t e) {
  return use == kSums ? Coordinates{lane / 16 * 8 + e, lane % 16} : Coordinates{lane % 16, lane / 16 * 8 + e};
}

// Words go round the lanes, along the rows of each matrix. Those of the right operand pack a column's terms.
// There are as many lanes as columns of sums.
Coordinates OnIntel(const MatrixShape& s, MatrixUse use, uint32_t lane, uint32_t e) {
  const uint32_t packed = use == kSums ? 1 : 32 / StorageBits(s.operand), word = e / packed * s.n + lane;
  const uint32_t in_row = use == kLeft ? s.k / packed : s.n, row = word / in_row, column = word % in_row;
  return use == kRight ? Coordinates{column, row * packed + e % packed}
                       : Coordinates{row, column * packed + e % packed};
}

struct Matrix {
  std::string_view name;
  MatrixUse use;
  uint32_t lines, length, held;
};

std::array<Matrix, 3> MatricesOf(const StandIn& gpu, const MatrixShape& s) {
  const uint32_t lanes = gpu.Lanes();
  return {{{"left", kLeft, s.m, s.k, s.m * s.k * gpu.operand_copies / lanes},
           {"right", kRight, s.n, s.k, s.n * s.k * gpu.operand_copies / lanes},
           {"sums", kSums, s.m, s.n, s.m * s.n / lanes}}};
}

// Each bit of a lane's number or an element's moves the place by a fixed step.
std::string DeclarePlaces(const StandIn& gpu, const MatrixShape& shape) {
  const uint32_t lanes = gpu.Lanes();
  std::string text;
  for (const Matrix& m : MatricesOf(gpu, shape)) {
    std::string sum = "0u";
    for (uint32_t bit = 1; bit < lanes * m.held; bit *= 2) {
      const Coordinates step = gpu.place(shape, m.use, bit % lanes, bit / lanes);
      sum += Format(" + (e * SUBGROUP_SIZE + LANE) / {}u % 2u * {}u", bit, step.line * m.length + step.along);
    }
    text += Format("#define {0}_held {1}u\nuint {0}_place(uint e) {{ return {2}; }}\n", m.name, m.held, sum);
  }
  return text;
}

void Play(const StandIn& gpu, Kernel& kernel) {
  if (std::exchange(kernel.subgroup_size, 0) == 0) return;
  std::string& source = kernel.source;
  source.insert(source.find("layout(push_constant)"), kSubgroups);
  ASSERT_EQ(kernel.matrix_units, kernel.lane_order);
  if (!kernel.matrix_units) return;
  const std::vector<MatrixShape> shapes = gpu.Matrices();
  const MatrixShape& shape = *std::ranges::find_if(shapes, [&](const MatrixShape& s) {
    return source.contains(Format("#define operand_t {}\n", MatrixElementType(s.operand)));
  });
  const size_t types = source.find("#define left_t"), end = source.find("#define ROW_MAJOR");
  source.replace(types, end - types, DeclarePlaces(gpu, shape) + std::string(kMatrices));
  source = std::regex_replace(source, std::regex("sums_t\\((\\w+)\\)"), "filled_sums(sum_t($1))");
}

TEST(MatrixLayouts, ThoseOfMesasDriversAreRecognizedAsRecorded) {
  for (const StandIn& gpu : StandIns()) {
    const uint32_t lanes = gpu.Lanes();
    for (const MatrixShape& shape : gpu.Matrices()) {
      for (const Matrix& m : MatricesOf(gpu, shape)) {
        SCOPED_TRACE(Format("{} {} {}", gpu.name, Name(shape.operand), m.name));
        std::vector<Coordinates> held;
        for (uint32_t i = 0; i < lanes * m.held; ++i)
          held.push_back(gpu.place(shape, m.use, i / m.held, i % m.held));
        const auto& [left, right, sums] = shape.lanes;
        EXPECT_EQ(FitLayout(held, lanes, m.lines, m.length), m.use == kLeft    ? left
                                                             : m.use == kRight ? right
                                                                               : sums);
        std::swap(held[held.size() - 1], held[held.size() - 2]);
        EXPECT_EQ(FitLayout(held, lanes, m.lines, m.length), std::nullopt);
      }
    }
  }
}

DeviceCaps RecordOf(const StandIn& gpu) {
  const std::vector<zoo::DeviceRecord> records = zoo::MesaDevices();
  return std::ranges::find(records, gpu.name, &zoo::DeviceRecord::name)->caps;
}

}  // namespace

uint32_t StandIn::Lanes() const { return RecordOf(*this).subgroup_size; }

std::vector<MatrixShape> StandIn::Matrices() const {
  std::vector<MatrixShape> shapes = RecordOf(*this).matrices;
  std::erase_if(shapes, [](const MatrixShape& shape) {
    return !std::ranges::contains(CapsWithout("").matrices, shape.operand, &MatrixShape::operand);
  });
  return shapes;
}

Setup StandIn::AsSetup() const {
  const auto lower = [this](DeviceCaps& caps) {
    caps.subgroup_size = Lanes();
    caps.matrices = Matrices();
    // The rest of shared memory is the stand-in's.
    caps.max_invocations = 128;
    caps.max_shared_bytes = 16 << 10;
  };
  const auto play = [this](Plan& plan) {
    for (Kernel& kernel : plan.kernels) Play(*this, kernel);
  };
  return {.lower_limits = lower, .options = {.poison = true}, .edit_plan = play};
}

const std::vector<StandIn>& StandIns() {
  static const std::vector<StandIn> all = {
      {"rdna3", 2, OnRdna3}, {"rdna4", 1, OnRdna4}, {"arc", 1, OnIntel}, {"battlemage", 1, OnIntel}};
  return all;
}

}  // namespace tosavk::compiler
