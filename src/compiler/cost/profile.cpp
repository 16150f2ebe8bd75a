#include "compiler/cost/profile.h"

#include "compiler/device_caps.h"

namespace tosavk::compiler {

// An NVIDIA H100.
const CostProfile kHopperCosts = {
    .cycles_per_microsecond = 1755,
    .issue_width = 128,
    .shared_memories = 4.5,
    .least_gain = 0.1,
    .scattered_instructions = 64,

    .dispatch_latency = 4519,
    .instruction_rate = 112.8,
    .instruction_latency = 1.167,

    .memory_byte_rate = 17.37,
    .lone_byte_rate = 68.2,
    .cached_byte_rate = 51.02,
    .vector_instructions = 3.149,
    .start_instructions = 47.04,
    .trip_latency = 574,
    .loads_in_flight = 12.03,
    .exchange_latency = 42.35,
    .exchange_instructions = 9.564,
    .short_run_bytes = 2.447,
    .window_overlap = 0.4325,

    .product_factor = 0.7,
    .busy_byte_rate = 21,
    .idle_byte_rate = 66,
    .matrix_byte_rate = 1370,
    .product_rate = 72,
    .shared_byte_rate = 76,
    .broadcast_byte_rate = 283,
    .flush_bytes = 53,
    .short_row_bytes = 10,
    .load_issue = 7.8,
    .step_issue = 36,
    .step_latency = 920,
    .stall_latency = 670.7,
    .matrix_latency_share = 0.48,
    .product_latency_share = 0.17,
    .finish_latency = 1520,
    .pass_latency = 266,
    .result_cycles = 0.15,
    .slice_cycles = 0.14,
    .result_latency = 3.1,
    .hidden_instructions = 12.62,
    .whole_round_share = 0.32,
    .squeezed_factor = 1.1,
    .exposed_factor = 1.5,
    .split_latency = 3530,
    .partial_sum_cycles = 0.6,
    .score_instructions = 14.6,
    .chunk_latency = 639.2,
};

}  // namespace tosavk::compiler
