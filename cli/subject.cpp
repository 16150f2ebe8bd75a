#include "cli/subject.h"

#include "session/seeded.h"

namespace tosavk::cli {

Result<Subject> Prepare(const Session& session, const Job& job, Timeout timeout) {
  Subject subject{.session = session, .timeout = timeout};
  subject.inputs = TRY(session.AllocateInputs());
  subject.outputs = TRY(session.AllocateOutputs());
  for (uint32_t i = 0; i < job.inputs.size(); ++i) {
    TRY(job.inputs[i] ? subject.inputs[i].Write(*job.inputs[i])
                      : subject.inputs[i].Write(SeededBytes(job.model.info().inputs[i], i + 1)));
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
