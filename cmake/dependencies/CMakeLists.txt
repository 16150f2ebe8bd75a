# Static libraries for another target, from the sources that tools/targets.py has fetched into SOURCES.
cmake_minimum_required(VERSION 3.25)
project(dependencies LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_INSTALL_LIBDIR lib)

set(ENABLE_OPT OFF)
set(ENABLE_HLSL OFF)
set(ENABLE_PCH OFF)
set(ENABLE_GLSLANG_BINARIES OFF)
set(GLSLANG_ENABLE_INSTALL ON)
set(glslang ${SOURCES}/glslang-sys/native/glslang)
add_subdirectory(${glslang} glslang)

file(COPY $ENV{TOSAVK_TOOLCHAIN}/include/fmt DESTINATION include)
add_library(fmt STATIC fmt.cpp)
target_include_directories(fmt PRIVATE ${PROJECT_BINARY_DIR}/include)
install(TARGETS fmt EXPORT fmt-config INCLUDES DESTINATION include)
install(EXPORT fmt-config NAMESPACE fmt:: DESTINATION lib/cmake/fmt)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/fmt TYPE INCLUDE)

set(zlib ${SOURCES}/libz-sys/src/zlib)
file(GLOB sources ${zlib}/*32.c ${zlib}/inf*.c ${zlib}/zutil.c)
add_library(z STATIC ${sources})
install(TARGETS z)
install(FILES ${zlib}/zlib.h ${zlib}/zconf.h TYPE INCLUDE)

set(protobuf ${SOURCES}/protobuf)
file(GLOB_RECURSE sources ${protobuf}/upb/*.c ${protobuf}/utf8_range/*.c)
list(FILTER sources EXCLUDE REGEX "/upb/(reflection|text|util)/")
add_library(upb STATIC ${sources})
target_include_directories(upb PRIVATE ${protobuf} ${protobuf}/utf8_range)
install(TARGETS upb)
install(DIRECTORY ${protobuf}/upb TYPE INCLUDE PATTERN *.c EXCLUDE)

include(ExternalProject)
ExternalProject_Add(sodium
  URL ${SOURCES}/libsodium-sys-stable/LATEST.tar.gz DOWNLOAD_EXTRACT_TIMESTAMP ON
  CONFIGURE_COMMAND <SOURCE_DIR>/configure --quiet --host=${target_triple} --prefix=${CMAKE_INSTALL_PREFIX}
                    --enable-minimal --disable-shared --disable-ssp --with-pic --disable-dependency-tracking
                    CC=${CMAKE_C_COMPILER} AR=${CMAKE_AR} RANLIB=${CMAKE_RANLIB} "CFLAGS=-O2 -g0"
  BUILD_COMMAND "" INSTALL_COMMAND make --silent -C src install)

# Their licences ask to go with each copy.
install(FILES ${glslang}/LICENSE.txt DESTINATION licenses RENAME glslang.txt)
install(FILES ${protobuf}/LICENSE DESTINATION licenses RENAME protobuf.txt)
install(FILES ${SOURCES}/libsodium-sys-stable/LICENSE DESTINATION licenses RENAME libsodium.txt)
