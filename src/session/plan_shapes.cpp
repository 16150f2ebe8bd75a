#include "base/guard.h"
#include "session/symbolic_model.h"
#include "tosavk/session.h"

namespace tosavk {
namespace {

Result<ProgramInfo> PlanFixed(const Device& device, const Model& model, PlanDetail detail) {
  return ProgramInfo{model.info(), TRY(device.backend().PlanProgram(model.artifact(), detail))};
}

Result<ProgramInfo> PlanClass(const Device& device, const Model& model, Shapes shapes, PlanDetail detail) {
  const std::unique_ptr<SymbolicModel> symbolic = TRY(SymbolicModel::Import(model, shapes));
  const ArtifactRef artifact = symbolic->artifact();
  return ProgramInfo{TRY(DescribeModel(artifact.payload, model.options().target, model.options().limits)),
                     TRY(device.backend().PlanProgram(artifact, detail))};
}

}  // namespace

Result<ProgramInfo> PlanShapes(const Device& device, const Model& model, std::span<const NamedShape> shapes,
                               PlanDetail detail) {
  return Guard([&]() -> Result<ProgramInfo> {
    const std::vector<Port> inputs = TRY(WithShapes(model.inputs(), shapes));
    TRY(RequireFixed(inputs));
    if (model.IsFixed()) return PlanFixed(device, model, detail);
    std::vector<std::vector<int64_t>> sizes;
    for (const Port& input : inputs) sizes.push_back(input.shape);
    const Result<ProgramInfo> symbolic = PlanClass(device, model, sizes, detail);
    if (symbolic || !MayFallBack(symbolic.error())) return symbolic;
    ProgramInfo info = TRY(PlanFixed(device, TRY(FixShapes(model, sizes)), detail));
    info.fallbacks.push_back(FallbackNote(symbolic.error()));
    return info;
  });
}

}  // namespace tosavk
