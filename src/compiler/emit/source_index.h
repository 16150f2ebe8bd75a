// Which element of its operand an element of a view or a reduction reads. The emitter computes these
// indices, and group/patch.cpp proves things about them.
#pragma once

#include <functional>

#include "compiler/emit/index.h"
#include "compiler/ir/view.h"

namespace tosavk::compiler {

// Gives `size - 1 - coordinate`, which the index algebra cannot express, since its factors are not negative.
using Mirror = std::function<Index(const Index& coordinate, const Size& size)>;

// The source of element `index` of a view, less the view's offset. Only a reversed axis needs `mirror`.
Index SourceInView(IndexPool& pool, const View& view, const Index& index, const Mirror& mirror = {});

// The source of one term of element `index` of a reduction, whose operand is [outer, length, inner].
Index SourceOfTerm(IndexPool& pool, int64_t length, const Size& inner, const Index& index, const Index& term);

}  // namespace tosavk::compiler
