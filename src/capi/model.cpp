// Targets, and the descriptions of models.
#include <bit>

#include "capi/boundary.h"

using namespace tosavk;
using namespace tosavk::capi;

namespace {

tosavk_model* Wrap(ModelInfo info) { return reinterpret_cast<tosavk_model*>(new ModelInfo(std::move(info))); }

Result<const ModelInfo*> Unwrap(const tosavk_model* model) {
  return NotNull(reinterpret_cast<const ModelInfo*>(model), "model");
}

}  // namespace

tosavk_status tosavk_parse_target(const char* text, tosavk_target* target) {
  return Call([&]() -> Result<> {
    TRY(NotNull(text, "text"));
    TRY(NotNull(target, "target"));
    *target = std::bit_cast<tosavk_target>(TRY(ParseTarget(text)));
    return {};
  });
}

tosavk_status tosavk_infer_target(const tosavk_source* file, tosavk_target* target) {
  return Call([&]() -> Result<> {
    TRY(NotNull(target, "target"));
    const Source bytes = TRY(Source::From(file, "file"));
    *target = std::bit_cast<tosavk_target>(TRY(InferTarget(bytes)));
    return {};
  });
}

tosavk_status tosavk_describe_model(const tosavk_source* file, const tosavk_target* target,
                                    tosavk_model** model) {
  return Call([&]() -> Result<> {
    TRY(NotNull(model, "model"));
    const Source bytes = TRY(Source::From(file, "file"));
    std::optional<TargetWords> words;
    if (target) words = std::bit_cast<TargetWords>(*target);
    *model = Wrap(TRY(DescribeModel(bytes, words)));
    return {};
  });
}

tosavk_status tosavk_describe_program(tosavk_backend* backend, tosavk_program program, tosavk_model** model) {
  return Call([&]() -> Result<> {
    TRY(NotNull(model, "model"));
    Backend& device = *TRY(Unwrap(backend));
    *model = Wrap(TRY(device.DescribeProgram(Program{program})).model);
    return {};
  });
}

void tosavk_model_destroy(tosavk_model* model) { delete reinterpret_cast<ModelInfo*>(model); }

tosavk_status tosavk_model_get_info(const tosavk_model* model, tosavk_model_info* info) {
  return Call([&]() -> Result<> {
    const ModelInfo& described = *TRY(Unwrap(model));
    return Store(info, "info",
                 {.input_count = static_cast<uint32_t>(described.inputs.size()),
                  .output_count = static_cast<uint32_t>(described.outputs.size()),
                  .target = std::bit_cast<tosavk_target>(described.target)});
  });
}

tosavk_status tosavk_model_get_tensor(const tosavk_model* model, uint32_t slot, tosavk_tensor_info* info) {
  return Call([&]() -> Result<> {
    const ModelInfo& described = *TRY(Unwrap(model));
    const size_t inputs = described.inputs.size();
    if (slot >= inputs + described.outputs.size()) {
      return Fail(ErrorCode::kOutOfBounds, "the model has no slot {}", slot);
    }
    const TensorInfo& tensor = slot < inputs ? described.inputs[slot] : described.outputs[slot - inputs];
    return Store(info, "info",
                 {.name = tensor.name.c_str(),
                  .shape = tensor.shape.data(),
                  .rank = static_cast<uint32_t>(tensor.shape.size()),
                  .dtype = std::to_underlying(tensor.dtype),
                  .bytes = tensor.bytes});
  });
}
