// Which files a model is saved as, and which earlier ones that leaves out of date.
#include <algorithm>
#include <ranges>

#include "base/guard.h"
#include "base/result.h"
#include "base/text.h"
#include "session/model_state.h"
#include "session/outputs.h"
#include "session/scales.h"
#include "session/weights_file.h"
#include "tosavk/model_file.h"

namespace tosavk {
namespace {

// A new file is closed to the group, or to others, if they cannot read all of `related`.
os::Mode ModeAmong(std::span<const std::string> related) {
  using enum os::Mode;
  os::Mode mode = os::kSharedFile;
  for (const std::string& path : related) {
    const os::Mode given = os::ModeOf(path).value_or(all);
    if ((given & group_read) == none) mode &= ~group_all;
    if ((given & others_read) == none) mode &= ~others_all;
  }
  return mode;
}

FileKind KindOf(const ModelFile& file) {
  if (file.suffix.empty()) return FileKind::kGraph;
  return file.suffix == kWeightsSuffix ? FileKind::kWeights : FileKind::kScales;
}

}  // namespace

Result<std::span<const std::byte>> Model::ToTosa() const {
  return Guard([&]() -> Result<std::span<const std::byte>> {
    if (!state_->weights.empty()) return Fail(ErrorCode::kUnsupported, "a split model is more than one file");
    return TRY(ToFiles())[0].pieces[0];
  });
}

Result<std::vector<ModelFile>> Model::ToFiles() const {
  return Guard([&]() -> Result<std::vector<ModelFile>> {
    TRY(RequireFixed());
    for (const std::vector<Port>* ports : {&inputs(), &outputs()}) {
      for (const Port& port : *ports) {
        if (std::ranges::contains(port.shape, 0))
          return Fail(ErrorCode::kUnsupported, "{} is {}, and TOSA has no empty tensor", Quote(port.name),
                      port.Describe());
      }
    }
    const std::span<const std::byte> file = TRY(state_->GraphBytes());
    std::vector<ModelFile> files{{"", {file}}};
    if (!state_->weights.empty()) {
      files.push_back({kWeightsSuffix, {std::as_bytes(std::span(state_->weights_header))}});
      files.back().pieces.insert(files.back().pieces.end(), state_->weights.begin(), state_->weights.end());
    }
    if (!state_->scales_text.empty())
      files.push_back({kScalesSuffix, {std::as_bytes(std::span(state_->scales_text))}});
    return files;
  });
}

Result<> Model::Save(const std::string& path) const {
  return Guard([&]() -> Result<> {
    const std::vector<ModelFile> files = TRY(ToFiles());
    const auto has = [&](FileKind kind) { return std::ranges::contains(files, kind, KindOf); };
    TRY(CheckModelOutput(path, has(FileKind::kWeights), sources()));

    std::vector<std::string> related = sources();
    related.push_back(path);
    const os::Mode mode = ModeAmong(related);
    // The graph comes last. Should the process be killed on the way, checksums then show what does not fit.
    std::vector<Output> outputs;
    for (const ModelFile& file : std::views::reverse(files))
      outputs.push_back({KindOf(file), {path + file.suffix, file.pieces, mode}});

    std::vector<std::string> stale;
    if (!has(FileKind::kScales)) stale.push_back(path + kScalesSuffix);
    if (!has(FileKind::kWeights) && Is(os::Kind::kFile, os::Status(path))) {
      const Result<FileSource> weights = FileSource::Open(path + kWeightsSuffix);
      if (weights && IsOwnWeights(*weights)) stale.push_back(path + kWeightsSuffix);
    }
    return WriteOutputs(outputs, stale, sources());
  });
}

}  // namespace tosavk
