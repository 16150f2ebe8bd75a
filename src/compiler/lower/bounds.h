// Interval analysis of integer nodes, which spares the checks that cannot fail.
#pragma once

#include <unordered_map>

#include "compiler/ir/program.h"

namespace tosavk::compiler {

// Both ends are included. A bool is 0 or 1.
struct Interval {
  int64_t least, most;

  bool Within(int64_t low, int64_t high) const { return least >= low && most <= high; }
  bool Contains(int64_t x) const { return least <= x && x <= most; }
};

class Bounds {
 public:
  // The program may go on growing.
  explicit Bounds(const Program& program) : program_(program) {}

  // Holds for every element, whatever the inputs. The node is a bool or an integer of up to 32 bits.
  Interval Of(NodeId id);

  // Whether every element is known to be from 0 to `count` - 1, for all shapes of the class.
  bool AreBelow(NodeId id, const Size& count);

 private:
  // Its operands are known. The result may pass the range of its type.
  Interval Derive(const Node& node) const;
  Interval DeriveMap(const Node& node) const;

  const Program& program_;
  std::unordered_map<NodeId, Interval> known_;
};

}  // namespace tosavk::compiler
