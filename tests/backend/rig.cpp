#include "tests/backend/rig.h"

namespace tosavk::test {

Ints Sequence(size_t count, int32_t first, int32_t step) {
  Ints values(count);
  for (int32_t& value : values) value = std::exchange(first, first + step);
  return values;
}

Rig::Rig(const BackendOptions& options, const vulkan::Seams& seams)
    : Rig(Must(backend::Open(options, seams))) {}

Rig::Rig(std::unique_ptr<Backend> opened) : backend(std::move(opened)) { *this = Sibling(); }

Rig Rig::Sibling() const {
  Rig rig = *this;
  rig.context = Must(backend->CreateContext());
  rig.queue = Must(backend->CreateQueue(rig.context));
  return rig;
}

Buffer Rig::Allocate(uint64_t bytes, BufferUsage usage) const {
  return Must(backend->AllocateBuffer(context, {bytes, 4, domain, usage})).buffer;
}

Buffer Rig::Filled(const Ints& values) const {
  const Buffer buffer = Allocate(values.size() * 4);
  Write(buffer, values);
  return buffer;
}

void Rig::Write(Buffer buffer, const Ints& values, uint64_t offset) const {
  Must(backend->WriteBuffer(buffer, offset, SpanSource(std::as_bytes(std::span(values)))));
}

Ints Rig::Read(Buffer buffer, size_t count, uint64_t offset) const {
  Ints values(count, -1);
  SpanSink sink(std::as_writable_bytes(std::span(values)));
  Must(backend->ReadBuffer(buffer, offset, sink));
  return values;
}

Program Rig::Load(const File& file) const {
  return Must(backend->LoadProgram(context, Artifact(SpanSource(file))));
}

std::vector<BindingRef> Rig::Bind(Program program, const std::vector<Buffer>& buffers) const {
  const ModelInfo model = Must(backend->DescribeProgram(program)).model;
  std::vector<BindingRef> bindings;
  for (const auto& [tensors, access] :
       {std::pair{model.inputs, AccessMode::kRead}, {model.outputs, AccessMode::kWrite}}) {
    for (const TensorInfo& tensor : tensors) {
      const auto slot = static_cast<uint32_t>(bindings.size());
      bindings.push_back({slot, buffers.at(slot), {0, tensor.bytes}, access});
    }
  }
  return bindings;
}

SubmitResult Rig::Submit(Program program, const std::vector<Buffer>& buffers, Timeout timeout) const {
  return backend->Submit(queue, program, Bind(program, buffers), timeout);
}

EventState Rig::Finish(Event event) const {
  Must(backend->OpenGate(event));
  const EventState state = Must(backend->WaitEvent(event));
  Must(backend->DestroyEvent(event));
  return state;
}

Ints Rig::Run(Program program, const std::vector<Ints>& inputs) const {
  const uint64_t bytes = Must(backend->DescribeProgram(program)).model.outputs.at(0).bytes;
  std::vector<Buffer> buffers;
  for (const Ints& input : inputs) buffers.push_back(Filled(input));
  buffers.push_back(Allocate(bytes));
  EXPECT_EQ(Finish(Must(Submit(program, buffers))), kComplete);
  const Ints output = Read(buffers.back(), bytes / 4);
  for (const Buffer buffer : buffers) Must(backend->FreeBuffer(buffer));
  return output;
}

std::vector<MemoryDomain> Domains(Capabilities capabilities) {
  std::vector<MemoryDomain> domains;
  if (capabilities & kHostVisibleMemory) domains.push_back(MemoryDomain::kHost);
  if (capabilities & kDeviceLocalMemory) domains.push_back(MemoryDomain::kDevice);
  if (capabilities & kSharedMemory) domains.push_back(MemoryDomain::kShared);
  return domains;
}

}  // namespace tosavk::test
