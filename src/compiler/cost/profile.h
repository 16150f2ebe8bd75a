// The numbers of the cost model for one kind of GPU. Times are cycles, and rates are for one compute unit
// in one cycle. `bench_costs` measures kernels on a device and fits these to them.
#pragma once

namespace tosavk::compiler {

// Products with a packed operand. An issue is a cycle of one of a compute unit's queues.
struct PackedCosts {
  double queue_byte_rate;  // Multiply-adds of a queue, times the bytes of an operand.
  double step_issue;
  double shared_issue, direct_issue;        // For a vector of the left operand, by each feed...
  double axis_issue, fused_issue;           // ...and for each axis of its views, and each fused instruction.
  double left_issue, right_issue;           // To get a fragment into registers.
  double issue_share;                       // Of all those, what multiplications do not hide.
  double exposed_multiply, exposed_issue;   // Of a subgroup's own work, what adds to its waits.
  double barrier_latency;                   // Of a step through shared memory.
  double prefetch_latency, direct_latency;  // Of each set of loads in flight, and of a direct step.
  double stall_latency;                     // Where loads must be waited for, to compute on them.
  double near_byte_rate;                    // Of shared memory and the first cache...
  double put_factor, direct_factor;         // ...and what the left operand's loads take of it.
  double busy_byte_rate, idle_byte_rate;    // From the last cache, when all units load and when few do.
  double short_row_bytes;                   // Wasted beside each row of a tile.
  double miss_share;                        // Of the loads that another subgroup has made already.
  double start_issue, result_issue;         // Outside the loop, and for each result...
  double epilogue_issue;                    // ...each of its fused instructions...
  double local_split_issue, stage_issue;    // ...and each local split and stage that is added into it.
  double alone_share, together_share;  // What that work takes of its own subgroup's time, and of a queue's.
  double start_latency, finish_latency, local_split_latency;
  double store_cycles, odd_store_factor;    // For each result, and where a lane's are only half a vector.
  double result_cycles;                     // The least that memory takes for each.
  double register_factor;                   // What a driver takes, over the layout's count.
  double roomy_registers, squeezed_factor;  // Past so many it has to economize.
  double whole_round_share, split_factor;
  double byte_issue, byte_registers;  // To put together a matrix of 8-bit elements.
  double fused_registers;             // For each further load of a word of the left operand.
  double step_registers;              // For each matrix that a step loads, since a driver hoists some loads.
  double depth_issue;                 // Likewise an axis, in a step whose depth is no power of two.
  double cold_byte_rate;              // For each operand once.
  // What a driver makes of a step: one whose depth is no power of two, and for each doubling past two of the
  // fragments that are in flight, or of those that a large warp tile takes directly.
  double odd_depth_factor, deep_prefetch_factor, deep_direct_factor;
  double epilogue_latency, epilogue_byte_rate;  // Of loads for a pass of results, and for each result.
  double direct_registers;                      // For each vector of a step's direct feed.
  double exposed_cold_share;                    // Of the time for memory, what no work hides.
  double fetch_latency;     // For each instruction of the code, which starts out of the cache.
  double subgroups_factor;  // For each doubling of those in a workgroup, which keep in step.
};

// Attention. An issue is an instruction of one invocation.
struct AttentionCosts {
  double chunk_issue, row_issue, score_issue;  // For a chunk, and each of its rows and scores.
  double term_issue, read_issue;               // To multiply a term, and to read it from shared memory.
  double load_issue;                           // To bring an element there.
  double result_issue;
  double mask_issue, mask_latency,
      mask_registers;  // For each load of a mask, for a chunk, and for each byte.
  double lockstep_share, straggler_share;
  double busy_byte_rate;
  double chunk_latency, exposed_share, finish_latency;
  double register_factor, roomy_registers, squeezed_factor;
  double split_latency, partial_sum_cycles;
};

struct CostProfile {
  // Not fitted.
  double cycles_per_microsecond;
  double issue_width;             // Invocations that a unit serves at once.
  double shared_memories;         // A unit's shared memory, over the most that one workgroup may take.
  double least_gain;              // What a rule of thumb is given up for, as a share of the time.
  double scattered_instructions;  // What an element of a product costs if it is loaded on its own.

  // All kernels.
  double dispatch_latency;     // Of a dispatch behind a barrier.
  double instruction_rate;     // Of the scalar table's instructions...
  double instruction_latency;  // ...and what each adds to an invocation that runs alone.

  // Pointwise, window and row kernels.
  double memory_byte_rate;       // For tensors that are read or written once.
  double lone_byte_rate;         // Likewise, when few units load.
  double cached_byte_rate;       // For loads that neighbours repeat.
  double vector_instructions;    // To address and load one vector.
  double start_instructions;     // Of an invocation, before its work.
  double trip_latency;           // Of loads that are in flight together...
  double loads_in_flight;        // ...which are at most so many.
  double exchange_latency;       // For each doubling of the invocations that share a row.
  double exchange_instructions;  // Likewise.
  double short_run_bytes;        // Wasted beside each run of neighbouring bytes.
  double window_overlap;         // The share of a window's loads that the one beside it has made.
  double strided_overlap;        // The same where they are further apart than their taps.

  // Products through shared memory.
  double
      product_factor;  // From the times below, which only need to order tilings, to those of other kernels.
  double busy_byte_rate;          // From the last cache, when all units load...
  double idle_byte_rate;          // ...and when few do.
  double matrix_byte_rate;        // Multiply-adds on matrix units, times the bytes of an operand.
  double product_rate;            // Multiply-adds of one word, without them.
  double shared_byte_rate;        // Of shared memory...
  double broadcast_byte_rate;     // ...and where neighbours read the same words.
  double flush_bytes;             // Adding a step's sums outside the matrix units costs so much more depth.
  double short_row_bytes;         // Wasted beside each row of a tile.
  double load_issue, step_issue;  // For each load of a step, and for the step.
  double step_latency;
  double stall_latency;          // Added to a step whose loads must be waited for, to compute on them.
  double matrix_latency_share;   // Of a step's multiplication, what nothing overlaps, on matrix units...
  double product_latency_share;  // ...and without.
  double finish_latency, pass_latency;
  double result_cycles, local_split_cycles;  // To store a result, and to add each local split into it.
  double result_latency;
  double hidden_instructions;      // Of an epilogue, those that its stores hide.
  double integer_epilogue_factor;  // Integer instructions have fewer units.
  double whole_round_share;        // How far a last round that is not full costs as much as one that is.
  double squeezed_factor;          // For a driver that has to economize on registers.
  // Without matrix units: the words that an invocation can prefetch, and what each further one costs for each
  // sum that it holds. Past those a driver no longer keeps the loads in flight.
  double roomy_prefetch, crowded_share;
  double exposed_factor;      // For storing results while no other workgroup multiplies.
  double split_latency;       // Of the kernel that adds up the splits.
  double partial_sum_cycles;  // To store one and add it later.

  PackedCosts packed, packed_bytes;  // For floats, and for 8-bit integers.
  AttentionCosts matrix_attention, plain_attention;
};

}  // namespace tosavk::compiler
