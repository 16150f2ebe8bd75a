// What placing needs to know of each tensor, whatever the symbolic sizes are.
#pragma once

#include "compiler/place/schedule.h"
#include "compiler/plan.h"

namespace tosavk::compiler {

struct Tensor {
  TensorId id = 0;
  Size bytes = 0;
  Buffer::Role role = Buffer::Role::kArena;
  std::string_view origin;
  uint32_t first = UINT32_MAX, last = 0;  // The levels in which it is alive.
  // It lies inside this one, so far from its start, and has no life of its own.
  std::optional<TensorId> stack;
  Size offset = 0;

  bool IsUsed() const { return first != UINT32_MAX; }
};

// By TensorId. The life of a constant that only loading reads starts with the stage that uploads it.
std::vector<Tensor> FindLifetimes(const Program& program, const std::vector<Step>& steps);

bool IsUploaded(const Program& program, const Tensor& tensor);

}  // namespace tosavk::compiler
