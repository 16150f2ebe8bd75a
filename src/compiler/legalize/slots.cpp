#include "compiler/ir/builder.h"
#include "compiler/legalize/legalize.h"
#include "compiler/plan.h"

namespace tosavk::compiler {

namespace {

// The arena, the constants and the status word take a descriptor each, as long as each fits in one buffer.
// With the rest given to the first mutable buffers, no kernel can then run out, however much fuses into it.
MutableBufferId DirectBuffers(const Program& program, const DeviceCaps& caps) {
  return caps.max_storage_buffers - (program.status == kNoBuffer ? 2 : 3);
}

}  // namespace

bool ReachesVariable(const Program& program, const DeviceCaps& caps, MutableBufferId buffer) {
  return caps.addresses || caps.max_storage_buffers >= kMaxArguments || buffer < DirectBuffers(program, caps);
}

Result<Program> CopySlots(Program program, const PassContext& context) {
  if (context.caps.addresses) return program;
  const MutableBufferId direct = DirectBuffers(program, context.caps);
  const std::vector<MutableBuffer> mutable_buffers = program.mutable_buffers;
  return Rewriter::Run(std::move(program), context.limits, [&](Builder& b, Node node) {
    const MutableBufferId buffer = node.buffer();
    if (buffer == kNoBuffer || buffer < direct) return b.Add(std::move(node));
    if (mutable_buffers[buffer].role == MutableBuffer::Role::kInput)
      return b.Copy(b.Add(std::move(node)), /*alone=*/true);
    // A variable's loads are copies already.
    const bool writes_variable = mutable_buffers[buffer].role == MutableBuffer::Role::kVariable &&
                                 node.Is<ir::Store>() && node.phase == Phase::kRun &&
                                 !ReachesVariable(b.program(), context.caps, buffer);
    if (mutable_buffers[buffer].role == MutableBuffer::Role::kOutput || writes_variable)
      return b.Store(buffer, b.Copy(node.operands[0]), /*alone=*/true);
    return b.Add(std::move(node));
  });
}

}  // namespace tosavk::compiler
