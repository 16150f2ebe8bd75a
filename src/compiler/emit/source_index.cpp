#include "compiler/emit/source_index.h"

#include <ranges>

namespace tosavk::compiler {

Index SourceInView(IndexPool& pool, const View& view, const Index& index, const Mirror& mirror) {
  Index source;
  Size step = 1;
  for (const View::Axis& axis : std::views::reverse(view.axes)) {
    Index coordinate = pool.Mod(pool.Div(index, step), axis.size);
    if (axis.reversed) coordinate = mirror(coordinate, axis.size);
    source = source + coordinate * axis.stride;
    step *= axis.size;
  }
  return source;
}

Index SourceOfTerm(IndexPool& pool, int64_t length, const Size& inner, const Index& index,
                   const Index& term) {
  const Index line = pool.Div(index, inner) * length + term;
  return line * inner + pool.Mod(index, inner);
}

}  // namespace tosavk::compiler
