// A kernel's way to its tensors, by device address or by descriptor. Elements that
// are provably aligned neighbours are moved as one vector.
#pragma once

#include <set>

#include "compiler/emit/emit.h"
#include "compiler/emit/scalar.h"

namespace tosavk::compiler {

class Access {
 public:
  explicit Access(const EmitContext& context) : context_(context) {}

  // An element whose guard is false touches no memory, and reads as the word `fill`.
  Scalars Load(Code& code, TensorId tensor, DType type, const Elements& elements, const std::string& fill);
  // With `contended`, other invocations may store the same elements, and each must end up as one of theirs.
  void Store(Code& code, TensorId tensor, const Elements& elements, const Scalars& values,
             bool contended = false);
  // The lvalue of the status word.
  std::string Status(bool writes);

  // What the accesses so far need: global declarations, and statements for the start of main.
  std::string Declarations() const;
  std::string Setup() const;
  bool Uses(uint32_t bits) const;
  // With `EmitContext::verify`: whether some access was not proved to lie in its tensor.
  bool may_stray() const { return may_stray_; }

  const std::vector<Argument>& arguments() const { return arguments_; }
  const std::vector<TensorId>& tensors() const { return tensors_; }
  uint32_t bindings() const { return static_cast<uint32_t>(bound_.size()); }

 private:
  // The lvalue of the access of `bits` bits at `index`.
  std::string Lvalue(TensorId tensor, bool writes, uint32_t bits, const std::string& index);
  void Prove(const Code& code, TensorId tensor, const Elements& elements);
  void StoreNarrow(Code& code, TensorId tensor, const Element& element, const Scalar& value, bool contended);

  const EmitContext& context_;
  std::vector<TensorId> tensors_;
  std::vector<Argument> arguments_;
  std::vector<uint32_t> bound_;                     // The buffer at each binding.
  std::set<std::pair<size_t, uint32_t>> accesses_;  // Argument and bits.
  bool may_stray_ = false;
};

}  // namespace tosavk::compiler
