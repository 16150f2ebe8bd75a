#include "base/guard.h"
#include "session/symbolic_model.h"
#include "tosavk/session.h"

namespace tosavk {
namespace {

Result<ProgramInfo> PlanOf(const Device& device, const ArtifactRef& artifact, PlanDetail detail) {
  return ProgramInfo{.plan = TRY(device.backend().PlanProgram(artifact, detail))};
}

}  // namespace

Result<ProgramInfo> PlanShapes(const Device& device, const Model& model, std::span<const NamedShape> shapes,
                               PlanDetail detail) {
  return Guard([&]() -> Result<ProgramInfo> {
    const std::vector<Port> inputs = TRY(WithShapes(model.inputs(), shapes));
    TRY(RequireAllSizes(inputs));
    if (model.IsFixed()) return PlanOf(device, model.artifact(), detail);
    std::vector<std::vector<int64_t>> sizes;
    for (const Port& input : inputs) sizes.push_back(input.shape);
    const Result<ProgramInfo> symbolic =
        SymbolicModel::Import(model, sizes).and_then([&](const auto& imported) -> Result<ProgramInfo> {
          TRY(imported->RequireWhole());
          return PlanOf(device, imported->artifact(), detail);
        });
    if (symbolic || !MayFallBack(symbolic.error())) return symbolic;
    const Model fixed = TRY(FixShapes(model, sizes));
    TRY(fixed.RequireFixed());
    ProgramInfo info = TRY(PlanOf(device, fixed.artifact(), detail));
    info.fallbacks.push_back(FallbackNote(symbolic.error()));
    return info;
  });
}

}  // namespace tosavk
