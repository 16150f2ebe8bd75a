#include "vulkan/glsl.h"

#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

#include <algorithm>

#include "base/result.h"
#include "vulkan/runtime.h"

namespace tosavk::vulkan {
namespace {

std::unexpected<Error> CompileError(const compiler::Kernel& kernel, std::string log) {
  log.resize(std::min<size_t>(log.size(), 2000));
  std::ranges::replace(log, '\n', ' ');
  return std::unexpected(Error{ErrorCode::kExternal,
                               Format("a generated {} kernel does not compile: {}", kernel.family, log),
                               kGlslDomain});
}

}  // namespace

Result<std::vector<uint32_t>> CompileGlsl(const compiler::Kernel& kernel, bool validate) {
  // Never finalized: at exit, another thread may still be compiling.
  [[maybe_unused]] static const bool initialized = glslang::InitializeProcess();

  glslang::TShader shader(EShLangCompute);
  const char* source = kernel.source.c_str();
  shader.setStrings(&source, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  shader.setEnvClient(glslang::EShClientVulkan, kernel.spirv_minor <= 3   ? glslang::EShTargetVulkan_1_1
                                                : kernel.spirv_minor <= 5 ? glslang::EShTargetVulkan_1_2
                                                                          : glslang::EShTargetVulkan_1_3);
  shader.setEnvTarget(glslang::EShTargetSpv,
                      static_cast<glslang::EShTargetLanguageVersion>(1 << 16 | kernel.spirv_minor << 8));
  const auto rules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);
  if (!shader.parse(GetDefaultResources(), 450, false, rules))
    return CompileError(kernel, shader.getInfoLog());

  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(rules)) return CompileError(kernel, program.getInfoLog());

  std::vector<uint32_t> spirv;
  spv::SpvBuildLogger logger;
  glslang::SpvOptions options;
  options.validate = validate;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), spirv, &logger, &options);
  if (std::string log = logger.getAllMessages(); log.contains("error") || log.contains("Missing")) {
    return CompileError(kernel, std::move(log));
  }
  return spirv;
}

std::string GlslVersion() {
  const glslang::Version version = glslang::GetVersion();
  return Format("glslang {}.{}.{}", version.major, version.minor, version.patch);
}

}  // namespace tosavk::vulkan
