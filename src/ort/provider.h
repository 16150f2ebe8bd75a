// The provider of one session: it claims parts of the graph, and loads them on its device.
#pragma once

#include "ort/memory.h"
#include "ort/partition.h"

namespace tosavk::ort {

class Provider : public OrtEp {
 public:
  // With no device, it claims nothing.
  Provider(Settings settings, std::shared_ptr<const Device> device);

 private:
  void ClaimParts(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support);
  void LoadParts(std::span<const OrtNode* const> fused, OrtNodeComputeInfo** parts);

  const Settings settings_;
  const std::shared_ptr<const Device> device_;
  const std::shared_ptr<const Uploader> uploader_;
  std::vector<Claim> claims_;                 // Of the graph at hand, until they are loaded.
  size_t nodes_taken_ = 0, parts_taken_ = 0;  // In the nested graphs, which come before the main one.
};

}  // namespace tosavk::ort
