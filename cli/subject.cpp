#include "cli/subject.h"

#include <cstring>
#include <random>

#include "cli/arrays.h"
#include "tosa/elements.h"

namespace tosavk::cli {
namespace {

// Seeded values that keep a typical model's arithmetic finite and its indices in range.
std::vector<std::byte> RandomBytes(const TensorInfo& input, uint32_t seed) {
  // A large tensor repeats one stretch, since making numbers is slower than running most models. Its
  // length is twice a prime: whole bytes, and out of step with any row.
  constexpr size_t kStretch = size_t{2} * 131071;
  // Wide integers are mostly indices, and the smallest table in common use has two rows.
  const int most = input.dtype == DType::kInt4 ? 7 : 127;
  const bool small = input.dtype == DType::kBool || StorageBits(input.dtype) >= 32;
  std::uniform_int_distribution<int> integer(small ? 0 : -most, small ? 1 : most);
  std::normal_distribution<double> real;
  std::mt19937 engine(seed);
  std::vector<double> numbers(std::min(Count(input.shape), kStretch));
  for (double& number : numbers) number = IsFloat(input.dtype) ? real(engine) : integer(engine);

  const std::vector<std::byte> stretch = tosa::Pack(input.dtype, numbers);
  std::vector<std::byte> data(input.bytes);
  for (size_t at = 0; at < data.size(); at += stretch.size()) {
    std::memcpy(&data[at], stretch.data(), std::min(stretch.size(), data.size() - at));
  }
  return data;
}

}  // namespace

Result<Subject> Prepare(const Session& session, const Job& job, Timeout timeout) {
  Subject subject{.session = session, .timeout = timeout};
  subject.inputs = TRY(session.AllocateInputs());
  subject.outputs = TRY(session.AllocateOutputs());
  for (uint32_t i = 0; i < job.inputs.size(); ++i) {
    TRY(job.inputs[i] ? subject.inputs[i].Write(*job.inputs[i])
                      : subject.inputs[i].Write(RandomBytes(job.model.info().inputs[i], i + 1)));
  }
  return subject;
}

Result<std::vector<HostTensor>> ReadOutputs(const Subject& subject, const Job& job) {
  std::vector<HostTensor> outputs;
  for (const Port& port : subject.session.outputs())
    outputs.push_back(TRY(ReadTensor(subject.outputs[outputs.size()], port, job.dequantizes)));
  return outputs;
}

}  // namespace tosavk::cli
