#include "ort/provider.h"

#include <filesystem>

#include "ort/part.h"

namespace tosavk::ort {
namespace {

// With those of nested graphs, and without the parts that were made there.
size_t CountNodes(std::span<const Ort::ConstNode> nodes) {
  size_t count = 0;
  for (const Ort::ConstNode& node : nodes)
    VisitNested(node, [&](Ort::ConstNode inner) { count += inner.GetEpName() != kProviderName; });
  return count;
}

Provider& Of(OrtEp* self) { return *static_cast<Provider*>(self); }

}  // namespace

Provider::Provider(Settings settings, std::shared_ptr<const Device> device)
    : OrtEp{.ort_version_supported = ORT_API_VERSION},
      settings_(std::move(settings)),
      device_(std::move(device)),
      uploader_(device_ ? std::make_shared<Uploader>(*device_) : nullptr) {
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return ToStatus([&] { Of(self).ClaimParts(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** fused, size_t count, OrtNodeComputeInfo** parts,
               OrtNode**) noexcept { return ToStatus([&] { Of(self).LoadParts({fused, count}, parts); }); };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** parts, size_t count) noexcept {
    for (OrtNodeComputeInfo* part : std::span(parts, count)) delete static_cast<Part*>(part);
  };
  CreateAllocator = [](OrtEp* self, const OrtMemoryInfo* info, OrtAllocator** allocator) noexcept {
    return ToStatus([&] { *allocator = NewAllocator(info, Of(self).uploader_); });
  };
}

void Provider::ClaimParts(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) {
  if (!device_) return;
  claims_.clear();
  claims_ = Partition(graph, settings_);
  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION,
                                     .drop_constant_initializers = true};
  size_t count = 0;
  for (const Claim& claim : claims_) {
    const std::vector<const OrtNode*> nodes(claim.nodes.begin(), claim.nodes.end());
    Ort::ThrowOnError(
        Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &options));
    count += CountNodes(claim.nodes);
  }
  if (graph.GetParentNode()) {
    nodes_taken_ += count;
    parts_taken_ += claims_.size();
    return;
  }
  const size_t nested = std::exchange(nodes_taken_, 0),
               parts = std::exchange(parts_taken_, 0) + claims_.size();
  const std::string name = std::filesystem::path(graph.GetModelPath()).filename().string();
  settings_.Log(ORT_LOGGING_LEVEL_INFO,
                Format("took {} of {} nodes{}, in {} part{}, on {}", nested + count,
                       nested + CountNodes(graph.GetNodes()), name.empty() ? "" : " of " + Quote(name), parts,
                       parts == 1 ? "" : "s", device_->backend().Description().name));
}

void Provider::LoadParts(std::span<const OrtNode* const> fused, OrtNodeComputeInfo** parts) {
  std::vector<Claim> claims = std::exchange(claims_, {});
  std::vector<std::unique_ptr<Part>> loaded;  // So that a failure frees them.
  for (const OrtNode* pointer : fused) {
    const Ort::ConstNode node(pointer);
    const std::string output = WrittenBy(node).at(0).GetName();
    const auto claim = std::ranges::find_if(claims, [&](const Claim& other) {
      return std::ranges::contains(other.model.outputs(), output, &Port::name);
    });
    if (claim == claims.end())
      throw Ort::Exception("tosavk: a fused node is none that it claimed", ORT_EP_FAIL);
    loaded.push_back(std::make_unique<Part>(*claim, node, settings_, *uploader_));
    claims.erase(claim);  // And with it, perhaps, the weights on the host.
  }
  for (std::unique_ptr<Part>& part : loaded) *parts++ = part.release();
}

}  // namespace tosavk::ort
