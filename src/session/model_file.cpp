// What a Model tells of itself, and a copy of it with other scales.
#include "tosavk/model_file.h"

#include "base/guard.h"
#include "base/result.h"
#include "session/model_state.h"
#include "session/scales.h"
#include "session/weights_file.h"

namespace tosavk {

Result<Model> Model::WithScales(std::span<const std::optional<Quantization>> inputs,
                                std::span<const std::optional<Quantization>> outputs) const {
  return Guard([&]() -> Result<Model> {
    TRY(RequireFixed());
    const auto state = std::make_shared<ModelState>(*state_);
    TRY(SetScales(inputs, state->inputs));
    TRY(SetScales(outputs, state->outputs));
    const std::span<const std::byte> file = TRY(state->GraphBytes());
    state->scales_text = FormatScales(TRY(ReadCrc32(file)), state->inputs, state->outputs);
    return Model(state);
  });
}

Result<> Model::RequireFixed() const {
  return Guard([&]() -> Result<> {
    TRY(RequireAllSizes(inputs()));
    if (state_->why_staged) return std::unexpected(*state_->why_staged);
    return {};
  });
}

const std::vector<Port>& Model::inputs() const { return state_->inputs; }
const std::vector<Port>& Model::outputs() const { return state_->outputs; }
const std::vector<Port>& Model::optional_inputs() const { return state_->notes->optional_inputs; }
const std::map<std::string, std::string>& Model::metadata() const { return state_->notes->metadata; }
const ModelOptions& Model::options() const { return state_->options; }
bool Model::IsOnnx() const { return state_->is_onnx; }
const std::vector<std::string>& Model::sources() const { return state_->sources; }
bool Model::IsFixed() const { return !state_->open_file; }
const ModelInfo& Model::info() const { return state_->info; }
const ByteSource& Model::graph() const {
  if (state_->in_file) return state_->in_file->file;
  if (state_->imported) return *state_->imported;
  return state_->graph;
}
TargetWords Model::target() const { return state_->options.target.value_or(state_->info.target); }
ArtifactRef Model::artifact() const {
  if (const auto& in_file = state_->in_file)
    return {.target = target(), .payload = in_file->rest, .weights = in_file->constants};
  if (const auto& imported = state_->imported)
    return {.target = target(), .payload = imported->rest(), .weights = imported->weights()};
  return {.target = target(), .payload = graph(), .weights = state_->weights};
}

}  // namespace tosavk
