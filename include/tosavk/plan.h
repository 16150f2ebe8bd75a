// How a model runs on one device. For people and tools: the figures may change with any release.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tosavk {

struct KernelSummary {
  std::string family;         // "pointwise", "row", "contraction", and so on.
  bool matrix_units = false;  // It uses cooperative matrices.
  std::string source;         // Its GLSL, with PlanDetail::kText.
};

struct DispatchSummary {
  uint32_t kernel = 0;  // An index into PlanSummary::kernels.
  std::string label;    // The operators that it runs. Holds no text from the model.
  uint32_t workgroups = 0;
  uint64_t work = 0;                 // Estimated operations.
  bool barrier = false;              // It waits for all earlier dispatches.
  std::vector<uint32_t> reads_from;  // The earlier dispatches whose results it reads, ascending.
  std::vector<uint32_t> slots;       // The graph inputs that it reads and outputs that it writes.
};

// The program as one stage of the compiler left it.
struct StageDump {
  std::string name;  // "lower", "weights", "group", and so on.
  std::string ir;
};

// A dynamic size of one input, and the values that a plan takes for it.
struct DimensionSummary {
  std::string symbol;  // "s0", as guards call it.
  std::string name;    // `input_ids[1] "sequence"`. The model's own names are escaped.
  int64_t least = 0, most = 0;
  // A number or an expression of other dimensions, if the plan needs it to be that; and what needs it.
  std::string equals, cause;
};

// A further condition on the shapes that a plan serves.
struct GuardSummary {
  std::string condition;  // "s0 == 32*floor(s0/32)".
  std::string cause;      // The node or the stage that needs it.
};

struct PlanSummary {
  std::vector<DispatchSummary> dispatches;  // Of one run, in order. A loop's body appears once.
  std::vector<KernelSummary> kernels;       // Distinct pipelines, with those that only loading runs.
  uint64_t arena_bytes = 0;                 // Device memory for intermediates.
  uint64_t peak_live_bytes = 0;             // The least that any arena could take for this order.
  uint64_t constant_bytes = 0;              // Device memory for packed constants and variables.
  std::string ir;                           // After the last pass, with PlanDetail::kText.
  std::vector<StageDump> stages;            // In order, likewise.
  uint64_t recorded_dispatches = 0;  // The size of `dispatches`, but with every iteration of counted loops.
  // The class of shapes that it serves. Empty for a plan of fixed sizes.
  std::vector<DimensionSummary> dimensions;
  std::vector<GuardSummary> guards;
};

enum class PlanDetail : uint8_t { kSummary, kText };

// One dispatch as the device's own clock saw it.
struct DispatchTiming {
  uint32_t dispatch = 0;  // An index into PlanSummary::dispatches.
  uint64_t start_ns = 0;  // From the start of the first dispatch.
  uint64_t duration_ns = 0;
};

}  // namespace tosavk
