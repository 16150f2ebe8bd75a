# The command as one static program, static/tosavk, for guests that have no libraries. It has no Vulkan, so its
# only device is virtio. It takes the same objects as the command, and stand-ins come before their archives.
find_library(STATIC_UPB libupb.a)
find_library(STATIC_ZLIB libz.a)
if(NOT (TOSAVK_VIRTIO AND TOSAVK_ONNX AND STATIC_UPB AND STATIC_ZLIB))
  return()
endif()

add_executable(tosavk_static EXCLUDE_FROM_ALL $<TARGET_OBJECTS:tosavk_cli> digest.cpp
               ${PROJECT_SOURCE_DIR}/src/vulkan/unavailable.cpp ${PROJECT_SOURCE_DIR}/cmake/dependencies/fmt.cpp)
target_include_directories(tosavk_static PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(tosavk_static SYSTEM PRIVATE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(tosavk_static PROPERTIES OUTPUT_NAME tosavk RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)

# By their files, since their targets would bring shared libraries.
foreach(layer session backend onnx vulkan compiler artifact tosa base)
  target_link_libraries(tosavk_static PRIVATE $<TARGET_FILE:tosavk_${layer}>)
  add_dependencies(tosavk_static tosavk_${layer})
endforeach()
target_link_libraries(tosavk_static PRIVATE $<TARGET_PROPERTY:tosavk_guest,ARCHIVE> ${STATIC_UPB} ${STATIC_ZLIB}
  # Before glibc 2.34, threads work in a static program only if it has all of their library.
  -Wl,--whole-archive,-lpthread,--no-whole-archive ${CMAKE_DL_LIBS})
# upb checks UTF-8 only in strings, and ONNX's schema here has none.
target_link_options(tosavk_static PRIVATE -static -s LINKER:--defsym=utf8_range_IsValid=abort)
