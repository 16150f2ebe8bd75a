#include "cli/job.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/element_count.h"
#include "base/os/files.h"
#include "base/text.h"
#include "cli/arrays.h"
#include "cli/test_case.h"
#include "cli/zip.h"
#include "session/seeded.h"

namespace tosavk::cli {
namespace {

struct NamedArray {
  std::string name;  // Empty if it goes by its order.
  Array array;
  Conversion conversion = Conversion::kUsual;
};

template <typename T>
Outcome<T> BlameFile(const std::string& path, Result<T> result) {
  if (!result) return WrongCall("cannot read {:?}: {}", path, result.error().message);
  return *std::move(result);
}

bool IsTestCase(const std::string& path) { return Lower(path).ends_with(".json"); }

bool HasName(std::span<const Port> tensors, std::string_view name) {
  return std::ranges::find(tensors, name, &Port::name) != tensors.end();
}

// Names and paths may both hold '=', so the model's names and the file system settle where to split.
NamedFile SplitArgument(const std::string& argument, std::span<const Port> tensors) {
  const size_t first = argument.find('=');
  for (size_t at = first; at != std::string::npos; at = argument.find('=', at + 1)) {
    if (HasName(tensors, argument.substr(0, at))) return {argument.substr(0, at), argument.substr(at + 1)};
  }
  if (first == std::string::npos || os::Exists(argument)) return {"", argument};
  return {argument.substr(0, first), argument.substr(first + 1)};
}

// Room for every tensor as eight-byte numbers, and for the headers. One with dynamic sizes may be as large as
// a tensor can be.
uint64_t MostBytes(std::span<const Port> tensors) {
  uint64_t bytes = uint64_t{64} << 20;
  for (const Port& tensor : tensors)
    bytes = SaturatingAdd(
        bytes, SaturatingMul<uint64_t>(tensor.IsFixed() ? ElementCount(tensor.shape) : INT32_MAX, 8));
  return bytes;
}

Outcome<> AppendArrays(const NamedFile& file, std::span<const Port> tensors, Conversion conversion,
                       std::vector<NamedArray>& arrays) {
  const std::string contents = TRY(ReadFile(file.path, MostBytes(tensors)));
  if (!contents.starts_with("PK")) {
    Array array = TRY(BlameFile(file.path, ParseNpy(contents)));
    arrays.push_back({file.name, std::move(array), conversion});
    return {};
  }
  std::vector<ZipEntry> entries = TRY(BlameFile(file.path, ReadZip(contents, MostBytes(tensors))));
  if (entries.empty() || (!file.name.empty() && entries.size() != 1)) {
    return WrongCall("{:?} holds {} arrays{}", file.path, entries.size(),
                     file.name.empty() ? "" : ", so it cannot take a name");
  }
  for (ZipEntry& entry : entries) {
    if (entry.name.ends_with(".npy")) entry.name.resize(entry.name.size() - 4);
    // numpy.savez names its positional arguments arr_0, arr_1 and so on, and stores them in order.
    const bool positional = entry.name.starts_with("arr_") && !HasName(tensors, entry.name);
    Array array = TRY(BlameFile(file.path, ParseNpy(entry.contents)));
    arrays.push_back(
        {!file.name.empty() || positional ? file.name : entry.name, std::move(array), conversion});
  }
  return {};
}

Outcome<std::vector<size_t>> Match(std::span<const NamedArray> arrays, std::span<const Port> tensors,
                                   std::string_view role) {
  std::vector<std::string> names;
  for (const NamedArray& array : arrays) names.push_back(array.name);
  return TRY(MatchNames(tensors, names, role));
}

Outcome<> AppendTestCase(const TestCase& test, Job& job, std::vector<NamedArray>& arrays) {
  for (const NamedFile& input : test.inputs) {
    TRY(AppendArrays(input, job.model.inputs(), Conversion::kLossless, arrays));
  }
  std::vector<std::string> names;
  for (const NamedFile& output : test.outputs) names.push_back(output.name);
  const std::vector<size_t> indices = TRY(MatchNames(job.model.outputs(), names, "output"));
  for (size_t i = 0; i < indices.size(); ++i) job.output_names[indices[i]] = test.outputs[i].path;
  return {};
}

Outcome<JobInput> TakeInput(NamedArray given, const Port& input) {
  const DType type = TRY(ViewFor(given.array, input, given.conversion)).dtype;
  if (StorageBits(type) == 64 && StorageBits(input.dtype) == 32) {
    Tell("note", Format("converted input {} from {} to {}", Quote(input.name), FormatType(given.array),
                        Name(input.dtype)));
  }
  return JobInput{{"", type, std::move(given.array.shape), std::move(given.array.data)}, given.conversion};
}

// Opens the model again if any of the arrays is for an input that it took as a constant.
Outcome<> TakeOptionalInputs(Options options, std::span<const NamedArray> arrays, Job& job) {
  for (const Port& input : job.model.optional_inputs()) {
    if (std::ranges::contains(arrays, input.name, &NamedArray::name)) options.overrides.push_back(input.name);
  }
  if (options.overrides.empty()) return {};
  const auto [open, fixed] = TRY(OpenAtShapes(job.path, options));
  job.open = open;
  job.model = fixed;
  return {};
}

Outcome<> ReadInputs(const Options& options, const std::optional<TestCase>& test, bool may_lack_inputs,
                     Job& job) {
  std::vector<Port> inputs = job.model.inputs();
  std::vector<NamedArray> arrays;
  if (test) TRY(AppendTestCase(*test, job, arrays));
  for (const std::string& argument : options.inputs) {
    if (IsTestCase(argument)) {
      const TestCase given = TRY(ReadTestCase(argument));
      TRY(AppendTestCase(given, job, arrays));
    } else {
      TRY(AppendArrays(SplitArgument(argument, inputs), inputs, Conversion::kUsual, arrays));
    }
  }
  TRY(TakeOptionalInputs(options, arrays, job));
  inputs = job.model.inputs();
  const std::vector<size_t> indices = TRY(Match(arrays, inputs, "input"));
  std::vector<NamedShape> shapes;
  job.inputs.resize(inputs.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Port& input = inputs[indices[i]];
    shapes.push_back({input.name, arrays[i].array.shape});
    job.inputs[indices[i]] = TRY(TakeInput(std::move(arrays[i]), input));
  }
  if (const auto lacking = std::ranges::find_if(job.inputs, std::logical_not());
      lacking != job.inputs.end() && !may_lack_inputs) {
    const Port& input = inputs[lacking - job.inputs.begin()];
    return WrongCall("input {} {} is missing; give it with -i", Quote(input.name), input.Describe());
  }
  if (!job.model.IsFixed()) job.model = TRY(BlameModel(job.path, job.model.Fix(shapes)));
  return RequireFixed(job.model.inputs());
}

// `given` describes the array of --expect.
Outcome<> RequireShape(const Port& output, const std::vector<int64_t>& shape, const std::string& given) {
  if (shape == output.shape) return {};
  return WrongCall("output {} is {}, but --expect gives {}", Quote(output.name),
                   tosavk::FormatType(output.dtype, output.shape), given);
}

Outcome<> ReadExpected(const Options& options, Job& job) {
  const std::vector<Port>& outputs = job.model.outputs();
  std::vector<NamedArray> arrays;
  for (const std::string& argument : options.expected) {
    TRY(AppendArrays(SplitArgument(argument, outputs), outputs, Conversion::kLossless, arrays));
  }
  const std::vector<size_t> indices = TRY(Match(arrays, outputs, "output"));
  job.expected.resize(outputs.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Port& output = outputs[indices[i]];
    if (job.model.IsFixed()) TRY(RequireShape(output, arrays[i].array.shape, FormatType(arrays[i].array)));
    job.expected[indices[i]] = TRY(ToTensor(std::move(arrays[i].array), output.dtype));
  }
  return {};
}

}  // namespace

Outcome<Job> ReadJob(const Options& options, bool may_lack_inputs) {
  std::optional<TestCase> test;
  if (IsTestCase(options.model)) test = TRY(ReadTestCase(options.model));
  const std::string path = test ? test->model : options.model;
  const auto [open, fixed] = TRY(OpenAtShapes(path, options));
  Job job{path, open, fixed};
  for (size_t i = 0; i < job.model.outputs().size(); ++i)
    job.output_names.push_back(Format("output_{}.npy", i));
  TRY(ReadInputs(options, test, may_lack_inputs, job));
  if (options.fixed) job.open = job.model;
  TRY(ReadExpected(options, job));
  for (const std::string& name : job.output_names) {
    if (!options.output_folder.empty())
      TRY(CheckFile(job.model, options.output_folder + "/" + name, FileKind::kArray));
  }
  if (!options.trace_file.empty()) TRY(CheckFile(job.model, options.trace_file, FileKind::kText));
  return job;
}

Outcome<> RequireOneGraph(const Job& job, std::string_view remedy) {
  const Result<> whole = job.model.RequireFixed();
  if (whole) return {};
  return BlameModel<void>(
      job.path, Fail(whole.error().code, "{}\nso it runs in stages, and {}", whole.error().message, remedy));
}

void SeedLackingInputs(Job& job) {
  for (uint32_t i = 0; i < job.inputs.size(); ++i) {
    if (!job.inputs[i]) job.inputs[i] = {SeededArray(job.model.inputs()[i], i + 1)};
  }
}

std::vector<Input> InputsOf(const Job& job) {
  std::vector<Input> inputs;
  for (const std::optional<JobInput>& input : job.inputs) {
    if (input) inputs.push_back({"", input->array.View(), input->conversion});
  }
  return inputs;
}

std::vector<OutputFile> OutputFiles(const Job& job, const Options& options,
                                    std::span<const HostTensor> outputs) {
  std::vector<OutputFile> files;
  if (options.output_folder.empty()) return files;
  for (size_t i = 0; i < outputs.size(); ++i) {
    files.push_back(
        {options.output_folder + "/" + job.output_names[i], WriteNpy(ToArray(outputs[i])), FileKind::kArray});
  }
  return files;
}

Outcome<std::vector<Comparison>> CompareOutputs(const Job& job, const Options& options,
                                                std::span<const HostTensor> outputs) {
  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!job.expected[i]) continue;
    // In stages, only the run tells the shape.
    const HostTensor &output = outputs[i], &expected = *job.expected[i];
    TRY(RequireShape({output.name, output.dtype, output.shape}, expected.shape,
                     tosavk::FormatType(expected.dtype, expected.shape)));
    const DType narrow = job.model.outputs()[i].narrow;
    const double rtol =
        options.rtol.value_or(DefaultRtol(narrow == DType::kUnknown ? outputs[i].dtype : narrow));
    comparisons.push_back(Compare(output, expected, rtol, options.atol));
  }
  return comparisons;
}

}  // namespace tosavk::cli
