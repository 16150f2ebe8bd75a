// What the compiler hands to the Vulkan layer: buffers, kernels and blocks of dispatches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/digest.h"

namespace tosavk::compiler {

// Every tensor starts at a multiple of this, and a kernel may read up to the next multiple past its
// end, so allocations are padded to it.
inline constexpr uint64_t kTensorAlignment = 16;
// Placed tensors start on whole cache lines, so that rows of a tile straddle no more of them than they must.
inline constexpr uint64_t kPlacementAlignment = 128;

struct Buffer {
  enum class Role : uint8_t {
    kInput,     // The caller's. Its index in `Plan::buffers` is its slot.
    kOutput,    // Likewise.
    kArena,     // Intermediates. Holds nothing between runs.
    kResident,  // Constants and variables.
    kLoadOnly,  // Used by `Plan::load` alone, and freed after it.
    kStatus,    // The status word. Each run has its own, which starts as zero.
  };
  struct Weight {
    Digest key{};       // Equal for equal bytes, in any plan.
    bool held = false;  // The caller has it already, so the plan only reads it.
  };
  Role role;
  uint64_t bytes;
  // A resident buffer that programs may share is one weight, or the graph's variable with this index.
  std::optional<Weight> weight{};
  std::optional<uint32_t> variable{};
};

// A kernel reports `Plan::failures[number]` by raising the status word to this, so the least number wins.
constexpr uint32_t StatusOf(uint32_t number) { return ~number; }
constexpr uint32_t FailureOf(uint32_t status) { return ~status; }

struct Range {
  uint32_t buffer = 0;
  uint64_t offset = 0, bytes = 0;
  bool operator==(const Range&) const = default;
};

struct Upload {
  Range range;
  std::span<const std::byte> data;
  // It comes before this dispatch of `Plan::load`, and after all earlier ones have ended. So a large model
  // passes through a small buffer.
  size_t position = 0;
};

struct Kernel {
  std::string family;  // pointwise, window, row, matvec, contraction, attention, split-k or scatter.
  std::string source;  // GLSL with a fixed workgroup size and no specialization constants.
  // Its features, which with `subgroup_size` decide the known-answer checks that must pass before it runs.
  bool matrix_units = false, lane_order = false, matrix_attention = false, int8_dot = false;
  uint32_t spirv_minor = 3;  // Compile to SPIR-V 1.x.
  uint32_t invocations = 0;
  uint32_t shared_bytes = 0;
  uint32_t subgroup_size = 0;  // If not zero, the pipeline must require it, with full subgroups.
  uint32_t bindings = 0;       // Storage buffers 0 to bindings - 1 of set 0. None with addresses.
};

inline constexpr size_t kMaxArguments = 15;

// The push constants of every kernel.
struct PushConstants {
  uint32_t first_group, end_group;
  // With addresses: the tensor's address; for an input or output, the address of eight bytes that
  // hold the tensor's address. With descriptors: the tensor's offset in bytes from the start of
  // what is bound, a multiple of 16. A dispatch's offsets fill the last ones, two to each, low word first.
  uint64_t arguments[kMaxArguments];
};
static_assert(sizeof(PushConstants) == 128);

struct Argument {
  Range range;
  bool writes = false;
  uint32_t binding = 0;  // With descriptors: where the whole of `range.buffer` is bound.
};

struct Dispatch {
  uint32_t kernel = 0;
  std::vector<Argument> arguments;
  // Where its slices start, if that differs between its kernel's dispatches; then a status for each check;
  // and then the values of its kernel's symbolic sizes.
  std::vector<uint32_t> offsets;
  uint32_t checks = 0, sizes = 0;
  // In a counted loop: the place in `offsets` that takes the number of the iteration, from zero.
  std::optional<uint32_t> iteration{};
  // Whether it runs depends on the status word, which all earlier checks must have finished with.
  bool reads_status = false;
  // Does the logical groups [first_group, end_group) on a grid of grid_x by grid_y workgroups.
  uint32_t first_group = 0, end_group = 0;
  uint32_t grid_x = 0, grid_y = 0;
  // Waits for all earlier dispatches, and sees their writes.
  bool barrier = false;
  uint64_t work = 0;  // Estimated operations.
  std::string label;  // The operators that it runs, for people. Holds no text from the model.
};

struct Loop;

// Runs its dispatches in order, with loops between them. A barrier is implied at its start and end,
// and on both sides of each loop. It may be cut into submissions before any dispatch.
struct Block {
  std::vector<Dispatch> dispatches;
  std::vector<Loop> loops;  // Ordered by `position`.
};

// Repeats `body` `count` times. With no count, repeats it until the four bytes of `active` are zero after an
// iteration. Further iterations then change nothing, so several may be submitted before looking. (Branches
// need no node: each kernel in one first reads a flag, and returns if it is zero.)
struct Loop {
  size_t position = 0;  // Comes before this dispatch of the enclosing block.
  Block body;
  Range active;
  std::optional<uint32_t> count{};  // A loop that has one contains no other.
  // Of a counted loop: ranges that change places in every other iteration, counted back from the last, which
  // has them as the body gives them.
  std::vector<std::pair<Range, Range>> swaps{};
};

// What gives a plan for each shape of a class. See Evaluate in compile.h.
struct SymbolicPlan;

struct Plan {
  std::vector<Buffer> buffers;  // Inputs, then outputs, then the program's own.
  std::vector<Kernel> kernels;
  std::vector<Upload> uploads;                       // Ordered by `position`.
  std::vector<std::shared_ptr<const void>> storage;  // Keeps the uploads' data alive.

  Block load;   // Once, with the uploads: folds constants and packs weights.
  Block reset;  // After `load`, and on request: gives variables their initial values.
  Block run;
  std::vector<std::string> failures;  // The messages that the status word can stand for.

  // In poison mode: bytes of the program's buffers that lie between tensors and that nothing writes.
  std::vector<Range> guards;
  std::string fallback;          // What was given up to stay within a limit, and why. For people.
  uint64_t peak_live_bytes = 0;  // The least that any arena for this order of dispatches could take.

  std::shared_ptr<const SymbolicPlan> symbolic;  // Null unless the graph has a ShapeEnv.
  // It came from Evaluate. It loads nothing, but takes the resident buffers and the kernels of the plan that
  // was compiled, under the same indices.
  bool is_evaluated = false;
};

}  // namespace tosavk::compiler
