#include "compiler/configure/choices.h"

#include "base/hash.h"
#include "base/result.h"
#include "compiler/cost/model.h"
#include "compiler/ir/print.h"

namespace tosavk::compiler {
namespace {

std::string Extents(const FixedContraction& c) {
  return Format("{}x{}x{}x{} {} {} {} {}", c.batch, c.m, c.n, c.k, Name(c.operand), Name(c.result),
                c.a_transposed, c.b_transposed);
}
std::string Extents(const PointwiseWorkload& w) { return Format("{} {}", w.count, w.bytes); }
std::string Extents(const RowWorkload& w) {
  return Format("{}x{}x{} {}", w.domain.outer, w.domain.length, w.domain.inner, w.bytes);
}
std::string Extents(const ProductWorkload& w) { return Extents(w.shape); }
std::string Extents(const AttentionWorkload& w) { return Extents(w.scores) + Extents(w.context); }

}  // namespace

// The estimate stands for all the fused work, since it depends on each number that bears on the time.
uint64_t DigestOf(const Workload& workload, const DeviceCaps& caps, const KernelConfig& preferred) {
  const std::string extents = std::visit([](const auto& family) { return Extents(family); }, workload);
  return Hash(Format("{} {} {:.6g}", extents, Print(preferred), EstimateCycles(workload, preferred, caps)));
}

ConfigChooser Follow(const Choices& choices) {
  if (choices.empty()) return nullptr;
  return [&choices](const Workload& workload, const DeviceCaps& caps, const KernelConfig& preferred) {
    const auto choice = choices.find(DigestOf(workload, caps, preferred));
    if (choice == choices.end()) return preferred;
    for (const KernelConfig& candidate : Candidates(workload, caps)) {
      if (Print(candidate) == choice->second) return candidate;
    }
    return preferred;
  };
}

}  // namespace tosavk::compiler
