# The toolchain that ./dev creates in .toolchain/.
name: tosavk
channels:
  - conda-forge
dependencies:
  - c-compiler=1.11
  - cxx-compiler=1.11
  - sysroot_linux-64=2.28 # An old glibc, so that bundles and wheels run elsewhere.
  - cmake>=3.25
  - ninja
  - ccache
  - pkg-config
  - clang-22 # The headers that clang-tidy needs, and libFuzzer.
  - clang-tools=22
  - glslang=16.6
  - spirv-tools
  - libvulkan-headers=1.4.341
  - libvulkan-loader=1.4.341
  - vulkan-memory-allocator=3.3
  - vulkan-validation-layers=1.4.341
  - mesa-lavapipe=26.2
  - flatbuffers=25
  - libprotobuf=7.35 # Its upb reads ONNX files.
  - fmt
  - cli11
  - nlohmann_json
  - zlib
  - libsodium # Its Poly1305 tells weights apart.
  - miniz=3.1 # Reads .npz files.
  - gtest
  - python=3.11
  - pip
  - numpy
  - ml_dtypes
  - nanobind
  - patchelf
  - pytest
  - ruff
  - mypy
  - rust
