#include "ort/part.h"

namespace tosavk::ort {
namespace {

// A model with fixed sizes has no more use for its file once it is loaded, so a larger one is let go of.
constexpr size_t kMaxKeptBytes = 32 << 20;
constexpr size_t kMaxRefusedShapes = 1024;

// For each of `wanted`, its index in `names`.
std::vector<size_t> IndicesOf(const std::vector<std::string>& wanted, const std::vector<std::string>& names) {
  std::vector<size_t> indices;
  for (const std::string& name : wanted) {
    indices.push_back(std::ranges::find(names, name) - names.begin());
    if (indices.back() == names.size())
      throw Ort::Exception(Format("tosavk: the fused node and its model differ in {}", Quote(name)),
                           ORT_EP_FAIL);
  }
  return indices;
}

template <typename T, typename Name>
std::vector<std::string> NamesOf(const std::vector<T>& items, Name name) {
  std::vector<std::string> names(items.size());
  std::ranges::transform(items, names.begin(), name);
  return names;
}

std::vector<std::vector<int64_t>> ShapesOf(std::span<const OrtValue* const> inputs) {
  std::vector<std::vector<int64_t>> shapes;
  for (const OrtValue* input : inputs)
    shapes.push_back(Ort::ConstValue(input).GetTensorTypeAndShapeInfo().GetShape());
  return shapes;
}

// Whether the same shapes would meet it again.
bool IsRefusal(const Error& error) {
  return error.code == ErrorCode::kUnsupported || error.code == ErrorCode::kResourceLimit;
}

}  // namespace

Part::Part(const Claim& claim, Ort::ConstNode fused, const Settings& settings, const Uploader& uploader)
    : OrtNodeComputeInfo{
          .ort_version_supported = ORT_API_VERSION,
          .CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void**) -> OrtStatus* {
            return nullptr;
          },
          .Compute =
              [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
                return ToStatus([&] { static_cast<Part*>(self)->Run(Ort::KernelContext(context)); });
              },
          .ReleaseState = [](OrtNodeComputeInfo*, void*) {}},
      settings_(settings),
      uploader_(uploader),
      inputs_(IndicesOf(NamesOf(claim.model.inputs(), &Port::name),
                        NamesOf(ReadBy(fused), &Ort::ConstValueInfo::GetName))),
      outputs_(IndicesOf(NamesOf(WrittenBy(fused), &Ort::ConstValueInfo::GetName),
                         NamesOf(claim.model.outputs(), &Port::name))) {
  Result<Session> loaded = Session::Load(uploader.device(), claim.model);
  if (!loaded) {
    settings.Log(ORT_LOGGING_LEVEL_WARNING, "a part goes back to ONNX Runtime: " + loaded.error().message);
    fallback_ = std::make_shared<Fallback>(claim.file, settings, RefusedLabels(loaded.error()));
    return;
  }
  session_ = *std::move(loaded);
  if (!claim.model.IsFixed() || claim.file->size() <= kMaxKeptBytes) file_ = claim.file;
}

void Part::Run(Ort::KernelContext context) {
  std::vector<const OrtValue*> inputs(inputs_.size());
  std::ranges::transform(inputs_, inputs.begin(),
                         [&](size_t i) -> const OrtValue* { return context.GetInput(i); });
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Fallback> fallback = fallback_;
  const bool is_refused = !refused_.empty() && refused_.contains(ShapesOf(inputs));
  const std::optional<Session> session = is_refused ? std::nullopt : session_;
  lock.unlock();

  std::vector<Ort::Value> results;
  if (!session) {
    results = fallback->Run(inputs);
  } else if (const Result<> ran = RunOnDevice(*session, inputs, context); !ran) {
    results = Recover(ran.error(), inputs);
  } else {
    has_run_ = true;
    return;
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const ArrayView result = ViewOf(results[outputs_[i]]);
    StoreOnHost(context.GetOutput(i, result.shape.data(), result.shape.size()), result.data);
  }
}

Result<> Part::RunOnDevice(const Session& session, std::span<const OrtValue* const> inputs,
                           Ort::KernelContext context) const {
  std::vector<std::shared_ptr<const Resident>> held;
  std::vector<Input> given;
  given.reserve(inputs.size());
  for (const OrtValue* input : inputs) given.push_back(TRY(ToInput(input, uploader_, held)));
  const SharedRun run = std::make_shared<Submission>(TRY(session.Execute(given)));
  std::vector<TensorType> types = TRY(run->ResultTypes());
  std::vector<Tensor> tensors = TRY(run->Outputs());
  const auto results = std::make_shared<std::vector<Resident>>();
  results->reserve(outputs_.size());  // So that none moves.
  for (size_t i = 0; const size_t output : outputs_) {
    const Resident& result =
        results->emplace_back(std::move(types[output]), std::move(tensors[output]), run, output);
    StoreOutput(context.GetOutput(i++, result.type.shape), {results, &result});
  }
  return {};
}

std::vector<Ort::Value> Part::Recover(const Error& error, std::span<const OrtValue* const> inputs) {
  std::unique_lock lock(mutex_);
  if (const std::shared_ptr<Fallback> fallback = fallback_) {
    if (IsRefusal(error) && refused_.size() < kMaxRefusedShapes) refused_.insert(ShapesOf(inputs));
    lock.unlock();
    return fallback->Run(inputs);
  }
  // In Python, this error moves the whole session to the CPU.
  if (!file_) throw Ort::Exception("tosavk: " + error.message, ORT_EP_FAIL);
  // What fails in the first run would most likely fail in all others, unless it is an overflow.
  const bool is_final = !has_run_ && (IsRefusal(error) || settings_.dtype != DType::kFp16);
  const auto fallback = std::make_shared<Fallback>(
      file_, settings_, is_final ? RefusedLabels(error) : std::vector<std::string>());
  // If the inputs are at fault, this throws ONNX Runtime's own error, and the part stays as it was.
  std::vector<Ort::Value> results = fallback->Run(inputs);
  settings_.Log(
      ORT_LOGGING_LEVEL_WARNING,
      Format("{} to ONNX Runtime: {}", is_final ? "left" : "runs like this one are left", error.message));
  fallback_ = fallback;
  file_ = nullptr;
  if (is_final) session_.reset();
  return results;
}

}  // namespace tosavk::ort
