// The numbers of the cost model for one kind of GPU. Times are cycles, and rates are for one compute unit
// in one cycle. `bench_costs` measures kernels on a device and fits these to them.
#pragma once

namespace tosavk::compiler {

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

  // Products and attention.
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
  double result_cycles, slice_cycles;  // To store a result, and for each slice that is added into it.
  double result_latency;
  double hidden_instructions;  // Of an epilogue, those that its stores hide.
  double whole_round_share;    // How far a last round that is not full costs as much as one that is.
  double squeezed_factor;      // For a driver that has to economize on registers.
  double exposed_factor;       // For storing results while no other workgroup multiplies.
  double split_latency;        // Of the kernel that adds up the splits.
  double partial_sum_cycles;   // To store one and add it later.
  double score_instructions;   // To pass a score from one product of attention to the next.
  double chunk_latency;        // To bring a chunk of keys or values into shared memory.
};

}  // namespace tosavk::compiler
