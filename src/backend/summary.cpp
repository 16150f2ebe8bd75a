#include "backend/summary.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"

namespace tosavk::backend {
namespace {

using compiler::Range;
using Role = compiler::Buffer::Role;

// Keeps the summary linear in the plan, however many ranges a tensor is written in.
constexpr size_t kMaxWritersOfOneRead = 64;

// Which dispatch last wrote each byte.
class Writers {
 public:
  void Find(const Range& range, std::vector<uint32_t>& found) {
    auto [it, end] = Isolate(range);
    for (size_t n = 0; it != end && n < kMaxWritersOfOneRead; ++it, ++n) {
      if (it->second != kNobody) found.push_back(it->second);
    }
  }

  void Set(const Range& range, uint32_t dispatch) {
    const auto [first, end] = Isolate(range);
    if (first == end) return;
    first->second = dispatch;
    starts_.erase(std::next(first), end);
  }

 private:
  static constexpr uint32_t kNobody = UINT32_MAX;
  // From a buffer and an offset to the writer of all from there to the next entry.
  using Map = std::map<std::pair<uint32_t, uint64_t>, uint32_t>;

  std::pair<Map::iterator, Map::iterator> Isolate(const Range& range) {
    const auto split = [&](uint64_t offset) {
      const auto after = starts_.upper_bound({range.buffer, offset});
      return starts_.try_emplace(after, {range.buffer, offset}, std::prev(after)->second);
    };
    const auto first = split(range.offset);
    return {first, split(range.offset + range.bytes)};
  }

  Map starts_ = {{{0, 0}, kNobody}};
};

void SortUnique(std::vector<uint32_t>& numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

void AddBlock(const compiler::Plan& plan, const compiler::Block& block, Writers& writers,
              std::vector<DispatchSummary>& out) {
  auto loop = block.loops.begin();
  for (size_t i = 0;; ++i) {
    for (; loop != block.loops.end() && loop->position == i; ++loop) AddBlock(plan, loop->body, writers, out);
    if (i == block.dispatches.size()) return;

    const compiler::Dispatch& dispatch = block.dispatches[i];
    DispatchSummary summary{dispatch.kernel, dispatch.label, dispatch.end_group - dispatch.first_group,
                            dispatch.work, dispatch.barrier};
    for (const auto& [range, writes, binding] : dispatch.arguments) {
      const Role role = plan.buffers[range.buffer].role;
      if (role == (writes ? Role::kOutput : Role::kInput)) summary.slots.push_back(range.buffer);
      if (!writes) writers.Find(range, summary.reads_from);
    }
    for (const auto& [range, writes, binding] : dispatch.arguments) {
      if (writes) writers.Set(range, static_cast<uint32_t>(out.size()));
    }
    SortUnique(summary.slots);
    SortUnique(summary.reads_from);
    out.push_back(std::move(summary));
  }
}

uint64_t CountRecorded(const compiler::Block& block) {
  uint64_t count = block.dispatches.size();
  for (const compiler::Loop& loop : block.loops) count += loop.count.value_or(1) * CountRecorded(loop.body);
  return count;
}

}  // namespace

PlanSummary SummarizeTotals(const compiler::Plan& plan) {
  PlanSummary summary{.peak_live_bytes = plan.peak_live_bytes,
                      .recorded_dispatches = CountRecorded(plan.run)};
  for (const compiler::Buffer& buffer : plan.buffers) {
    const uint64_t bytes = RoundUp(buffer.bytes, compiler::kTensorAlignment);
    if (buffer.role == Role::kArena) summary.arena_bytes += bytes;
    if (buffer.role == Role::kResident) summary.constant_bytes += bytes;
  }
  return summary;
}

void SummarizeSchedule(const compiler::Plan& plan, PlanDetail detail, PlanSummary& summary) {
  Writers writers;
  AddBlock(plan, plan.run, writers, summary.dispatches);
  for (const compiler::Kernel& kernel : plan.kernels) {
    summary.kernels.push_back(
        {kernel.family, kernel.matrix_units, detail == PlanDetail::kText ? kernel.source : ""});
  }
}

void SummarizeClass(ShapeEnv& env, std::vector<DimensionSummary>& dimensions,
                    std::vector<GuardSummary>& guards) {
  const ShapeEnv::Description description = env.Describe();
  for (const auto& [symbol, name, least, most, equals, cause] : description.dimensions)
    dimensions.push_back({symbol, name, least, most, equals, cause});
  for (const auto& [condition, cause] : description.guards) guards.push_back({condition, cause});
}

}  // namespace tosavk::backend
