// Stands in for the importer in a build that leaves it out.
#include "base/result.h"
#include "onnx/import.h"

namespace tosavk::onnx {
namespace {

std::unexpected<Error> Unavailable() {
  return Fail(ErrorCode::kUnsupported, "this is an ONNX model, and tosavk was built without its importer");
}

}  // namespace

Result<Parsed> Parse(const tosa::SharedBytes&, const std::string&, const Options&) { return Unavailable(); }
Result<> CheckOperators(const File&) { return Unavailable(); }
Result<Imported> Import(const File&, std::span<const tosa::Shape>, const Options&) { return Unavailable(); }

}  // namespace tosavk::onnx
