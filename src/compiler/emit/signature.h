// What decides a group's kernel. Writing one is slow and models repeat their layers, so groups with equal
// signatures share the first one's.
#pragma once

#include "compiler/emit/emit.h"

namespace tosavk::compiler {

// All that the group reads or writes. Groups with equal signatures use each place in this list alike.
std::vector<TensorId> TensorsOf(const Program& program, const Group& group);

// An emitter may look at nothing that this leaves out.
std::string SignatureOf(const EmitContext& context, const Group& group);

}  // namespace tosavk::compiler
