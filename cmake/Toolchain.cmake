# Runs before a compiler is chosen. pip cannot install native libraries, so a wheel's build takes them,
# and the compiler that they were made for, from ./dev if the system lacks any.
if(SKBUILD AND NOT DEFINED ENV{TOSAVK_TOOLCHAIN})
  # find_package would leave the system's targets defined, so this looks for a header of each library,
  # and in it for a name that a release that is too old lacks.
  foreach(need CLI/FormatterFwd.hpp:enable_footer_formatting flatbuffers/flatbuffers.h:. fmt/base.h:.
               glslang/Public/ShaderLang.h:EShTargetVulkan_1_4 nlohmann/json.hpp:.
               onnxruntime_env_config_keys.h:. sodium.h:. vk_mem_alloc.h:. upb/wire/decode.h:upb_DecodeStatus_String
               vulkan/vulkan.hpp:. vulkan/vulkan_core.h:VK_VERSION_1_4 zlib.h:.)
    string(REPLACE ":" ";" need ${need})
    list(POP_FRONT need header name)
    unset(path)
    unset(lines)
    find_file(path ${header} PATH_SUFFIXES vma onnxruntime onnxruntime/core/session NO_CACHE)
    if(path)
      file(STRINGS ${path} lines REGEX ${name} LIMIT_COUNT 1)
    endif()
    if(NOT lines)
      message(STATUS "${header} is missing or too old, so the build uses the toolchain of ./dev")
      set(provide_toolchain ON)
      break()
    endif()
  endforeach()
endif()

if(provide_toolchain OR (SKBUILD AND DEFINED ENV{TOSAVK_TOOLCHAIN} AND NOT CMAKE_CROSSCOMPILING))
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/dev exec printenv TOSAVK_TOOLCHAIN
    OUTPUT_VARIABLE toolchain OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(CMAKE_C_COMPILER ${toolchain}/bin/cc)
  set(CMAKE_CXX_COMPILER ${toolchain}/bin/c++)
  list(PREPEND CMAKE_PREFIX_PATH ${toolchain})
endif()

# The C++ runtime of ./dev's compiler is newer than that of most programs that will load TARGET, and a
# process has only one shared copy.
function(tosavk_carry_cxx_runtime target)
  cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_folder)
  if(LINUX AND EXISTS ${compiler_folder}/../conda-meta)
    target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--exclude-libs,libstdc++.a)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL SHARED_LIBRARY)
      tosavk_share_allocator(${target})
    endif()
  endif()
endfunction()

# Strings and vectors pass between TARGET, the libraries below it and its host, which may have replaced
# operator new. A stub under the shared runtime's name keeps a carried runtime's own out of the link.
function(tosavk_share_allocator target)
  if(NOT TARGET allocator_stub)
    add_library(allocator_stub SHARED ${PROJECT_SOURCE_DIR}/cmake/allocator_stub.cpp)
    target_compile_options(allocator_stub PRIVATE -w)
    target_link_options(allocator_stub PRIVATE -nostdlib++ LINKER:-soname,libstdc++.so.6)
    set_target_properties(allocator_stub PROPERTIES NO_SONAME ON)
  endif()
  add_dependencies(${target} allocator_stub)
  # As an option, since CMake would put the folder of a library in the search path.
  target_link_options(${target} PRIVATE LINKER:--push-state,--no-as-needed,$<TARGET_FILE:allocator_stub>,--pop-state)
endfunction()
