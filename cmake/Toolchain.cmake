# Runs before a compiler is chosen. pip cannot install native libraries, so a wheel's build takes them,
# and the compiler that they were made for, from ./dev if the system lacks any.
if(SKBUILD AND NOT DEFINED ENV{TOSAVK_TOOLCHAIN})
  foreach(header CLI/CLI.hpp flatbuffers/flatbuffers.h fmt/base.h glslang/Public/ShaderLang.h
                 nlohmann/json.hpp vk_mem_alloc.h vulkan/vulkan.hpp zlib.h)
    unset(found)
    find_file(found ${header} PATH_SUFFIXES vma NO_CACHE)
    if(NOT found)
      message(STATUS "${header} is not installed, so the build uses the toolchain of ./dev")
      set(provide_toolchain ON)
      break()
    endif()
  endforeach()
endif()

if(provide_toolchain OR (SKBUILD AND DEFINED ENV{TOSAVK_TOOLCHAIN}))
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
  if(EXISTS ${compiler_folder}/../conda-meta)
    target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--exclude-libs,libstdc++.a)
  endif()
endfunction()
