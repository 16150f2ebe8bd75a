name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        target: [linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ./dev wheel ${{ matrix.target != 'linux-x86_64' && format('--for {0}', matrix.target) || '' }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.whl

  samples:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ./dev build samples
      - uses: actions/upload-artifact@v4
        with:
          name: samples
          path: build/samples

  test:
    needs: [build, samples]
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: linux-x86_64, system: ubuntu-24.04}
          - {target: linux-aarch64, system: ubuntu-24.04-arm}
          - {target: windows-x86_64, system: windows-2025}
          - {target: macos-arm64, system: macos-15}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    env:
      TOSAVK_TEST_VALIDATION: "0"
      PYTHONUTF8: "1"
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
      - uses: actions/download-artifact@v4
        with:
          name: samples
          path: build/samples
      - name: Install lavapipe
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes mesa-vulkan-drivers
      - name: Install MoltenVK
        if: runner.os == 'macOS'
        run: brew install molten-vk vulkan-loader
      - name: Install lavapipe from MSYS2
        if: runner.os == 'Windows'
        shell: pwsh
        # An administrator's loader ignores VK_DRIVER_FILES, so the driver goes in the registry.
        run: |
          C:\msys64\usr\bin\pacman --sync --refresh --noconfirm mingw-w64-ucrt-x86_64-mesa mingw-w64-ucrt-x86_64-vulkan-loader
          $driver = (Get-Item C:\msys64\ucrt64\share\vulkan\icd.d\lvp_icd*.json).FullName
          reg add HKLM\SOFTWARE\Khronos\Vulkan\Drivers /v $driver /t REG_DWORD /d 0 /f
          Add-Content $env:GITHUB_ENV "TOSAVK_VULKAN_LOADER=C:\msys64\ucrt64\bin\vulkan-1.dll"
      - run: python -m pip install dist/*.whl --requirement tests/onnx/requirements.txt
      - run: tosavk devices && python examples/demo/demo.py
      - run: python -m pytest tests/os tests/python tests/cli tests/ort/*_checks.py
