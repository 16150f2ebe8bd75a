#include "cli/test_case.h"

#include <filesystem>

#include "cli/files.h"
#include "session/parse_json.h"

namespace tosavk::cli {
namespace {

using Json = nlohmann::json;

// Arm's tools write a lone name either bare or in a list.
std::vector<std::string> Strings(const Json& json) {
  return json.is_array() ? json.get<std::vector<std::string>>() : std::vector{json.get<std::string>()};
}

Result<std::vector<NamedFile>> NamedFiles(const Json& test, const std::string& prefix) {
  const auto names = Strings(test.at(prefix + "_name")), paths = Strings(test.at(prefix + "_file"));
  if (names.size() != paths.size()) {
    return Fail(ErrorCode::kInvalidArgument, "{0}_name and {0}_file differ in length", prefix);
  }
  std::vector<NamedFile> files;
  for (size_t i = 0; i < names.size(); ++i) files.push_back({names[i], paths[i]});
  return files;
}

Result<> Parse(const Json& json, const std::filesystem::path& folder, TestCase& test) {
  test.model = (folder / json.at("tosa_file").get<std::string>()).string();
  test.inputs = TRY(NamedFiles(json, "ifm"));
  test.outputs = TRY(NamedFiles(json, "ofm"));
  for (NamedFile& input : test.inputs) input.path = (folder / input.path).string();
  for (const NamedFile& output : test.outputs) {
    if (output.path.empty() || std::filesystem::path(output.path).has_parent_path() ||
        output.path.contains('\0')) {
      return Fail(ErrorCode::kInvalidArgument, "ofm_file {} is not a plain file name", Quote(output.path));
    }
  }
  return {};
}

}  // namespace

Outcome<TestCase> ReadTestCase(const std::string& path) {
  constexpr uint64_t kMaxBytes = uint64_t{64} << 20;
  const std::string text = TRY(ReadFile(path, kMaxBytes));
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  TestCase test;
  const Result<> read = ParseJson(text, [&](const Json& json) { return Parse(json, folder, test); });
  if (read) return test;
  return WrongCall("cannot read {:?} as a test case's desc.json: {}", path, read.error().message);
}

}  // namespace tosavk::cli
