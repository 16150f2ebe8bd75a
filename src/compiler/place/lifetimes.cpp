#include "compiler/place/lifetimes.h"

#include <algorithm>

namespace tosavk::compiler {
namespace {

using Role = Buffer::Role;

// Constants that only loading reads are uploaded about this much at a time. The host waits for each stage.
constexpr uint64_t kStageBytes = uint64_t{32} << 20;

Role RoleOf(const MutableBuffer& buffer) {
  switch (buffer.role) {
    case MutableBuffer::Role::kInput: return Role::kInput;
    case MutableBuffer::Role::kOutput: return Role::kOutput;
    case MutableBuffer::Role::kVariable: return Role::kResident;
    case MutableBuffer::Role::kStatus: return Role::kStatus;
    default: return Role::kArena;
  }
}

std::vector<Tensor> ListTensors(const Program& program) {
  std::vector<Tensor> tensors;
  const auto add = [&](const Size& bytes, Role role, std::string_view origin) {
    tensors.push_back({static_cast<TensorId>(tensors.size()), bytes, role, origin});
  };
  for (const Node& node : program.nodes)
    add(node.Bytes(), node.IsStatic() ? Role::kLoadOnly : Role::kArena, node.origin);
  for (const MutableBuffer& buffer : program.mutable_buffers)
    add(BytesOf(buffer.type, buffer.count), RoleOf(buffer), "");
  for (NodeId id = 0; id < program.nodes.size(); ++id) {
    if (!program[id].Is<ir::Stack>()) continue;
    Size offset = 0;
    for (const NodeId operand : program[id].operands) {
      tensors[operand].stack = id;
      tensors[operand].offset = std::exchange(offset, offset + tensors[operand].bytes);
    }
  }
  return tensors;
}

// Starts the life of each uploaded tensor with its stage.
void StageUploads(const Program& program, std::vector<Tensor>& tensors) {
  std::vector<Tensor*> staged;
  for (Tensor& tensor : tensors) {
    if (!tensor.IsUsed() || !IsUploaded(program, tensor)) continue;
    if (tensor.role == Role::kResident) {
      tensor.first = 0;
    } else {
      staged.push_back(&tensor);
    }
  }
  std::ranges::stable_sort(staged, {}, &Tensor::first);
  uint32_t start = 0;
  uint64_t bytes = 0;
  for (Tensor* tensor : staged) {
    if (bytes != 0 && bytes + tensor->bytes.Pin() > kStageBytes) {
      start = tensor->first;
      bytes = 0;
    }
    bytes += tensor->bytes.Pin();
    tensor->first = start;
  }
}

}  // namespace

bool IsUploaded(const Program& program, const Tensor& tensor) {
  return tensor.id < program.nodes.size() && program[tensor.id].Is<ir::Constant>();
}

std::vector<Tensor> FindLifetimes(const Program& program, const std::vector<Step>& steps) {
  std::vector<Tensor> tensors = ListTensors(program);
  struct OpenLoop {
    uint32_t start;
    std::vector<TensorId> touched;
  };
  std::vector<OpenLoop> loops;
  const auto touch = [&](TensorId id, const Step& step) {
    Tensor& tensor = tensors[tensors[id].stack.value_or(id)];
    tensor.first = std::min(tensor.first, step.level);
    tensor.last = step.level;
    if (tensor.role == Role::kLoadOnly && step.phase != Phase::kLoad) tensor.role = Role::kResident;
    if (!loops.empty() && tensor.first < loops.back().start) loops.back().touched.push_back(id);
  };
  for (const Step& step : steps) {
    for (const TensorId id : step.reads) touch(id, step);
    for (const TensorId id : step.writes) touch(id, step);
    const Node& first = program[step.group.first];
    if (first.Is<ir::Loop>()) loops.push_back({step.level, {}});
    if (!first.Is<ir::EndLoop>()) continue;
    // What comes from before a loop is needed again on its next iteration.
    const std::vector<TensorId> touched = std::move(loops.back().touched);
    loops.pop_back();
    for (const TensorId id : touched) touch(id, step);
  }
  StageUploads(program, tensors);
  return tensors;
}

}  // namespace tosavk::compiler
