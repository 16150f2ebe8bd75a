#include "compiler/configure/choices.h"

#include "base/hash.h"
#include "base/result.h"
#include "compiler/cost/model.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {
namespace {

std::string Key(const Work& w) {
  return Format("{:g} {:g} {:g} {:g} {:g};", w.instructions, w.loads, w.bytes, w.scattered, w.axes);
}
std::string Key(const Spread& s) { return Format("{:g} {:g} {:g};", s.batch, s.m, s.n); }
std::string Key(const Stream& s) {
  return Key(s.work) + Format("{:g} {} {} {};", s.bytes, s.widest, s.narrowest, s.serial_iterations);
}
std::string Key(const FixedContraction& c) {
  return Format("{}x{}x{}x{} {} {} {} {} {} {} {} {} {} {};", c.batch, c.m, c.n, c.k, Name(c.operand),
                Name(c.result), c.a_transposed, c.b_transposed, c.splits, c.narrowed, c.packable,
                c.has_one_order, c.tiling ? Print(*c.tiling) : "", c.interleaved);
}

std::string Key(const PointwiseWorkload& w) {
  const PatchAxis& p = w.patch;
  return Key(Stream(w)) + Format("{} {} {} {} {} {} {} {}", w.count, std::to_underlying(p.gain), p.size,
                                 p.stride, p.most_rows, p.most_elements, p.is_dense, p.overlaps);
}
std::string Key(const RowWorkload& w) {
  return Key(Stream(w)) + Format("{}x{}x{} {} {} {}", w.domain.outer, w.domain.length, w.domain.inner,
                                 w.rounds, w.passes, w.may_split);
}
std::string Key(const ProductWorkload& w) {
  return Key(w.shape) + Key(w.a) + Key(w.b) + Key(w.epilogue) + Key(w.spread) + Format("{}", w.may_split);
}
std::string Key(const AttentionWorkload& w) {
  return Key(w.scores) + Key(w.context) + Key(w.keys) + Key(w.values) + Key(w.score_mod) + Key(w.spread) +
         Format("{} {}", w.is_causal, w.may_split);
}
std::string Key(const MatVecWorkload& w) {
  return Key(w.matrix) + Key(w.vector) +
         Format("{}x{} {} {} {} {}", w.rows, w.length, w.width, w.patch_rows, w.most_patches, w.rounds);
}

}  // namespace

uint64_t DigestOf(const Workload& workload) {
  return Hash(std::visit([](const auto& family) { return Key(family); }, workload));
}

ConfigChooser Follow(const Choices& choices) {
  if (choices.empty()) return nullptr;
  return [&choices](const Workload& workload, const DeviceCaps& caps, const KernelConfig& preferred) {
    const auto choice = choices.find(DigestOf(workload));
    if (choice == choices.end()) return preferred;
    for (const KernelConfig& candidate : Candidates(workload, caps)) {
      if (Print(candidate) == choice->second) return candidate;
    }
    return preferred;
  };
}

}  // namespace tosavk::compiler
