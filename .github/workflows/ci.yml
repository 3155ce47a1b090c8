name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm  # .ci/run wants root, and Debian's packages.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - run: .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v7
      # A virtual Mac may have no working OpenCL device, so this takes PoCL from conda-forge.
      - uses: mamba-org/setup-micromamba@v3
        with:
          environment-name: minifuser
          create-args: -c conda-forge python=3.12 pip pocl pyopencl
      - run: pip install '.[test]'
      - run: minifuser doctor
      - run: minifuser demo
      - run: pytest -n auto

  windows:
    runs-on: windows-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install '.[test]'
      # The runner is an Administrator, for whom the loader ignores OCL_ICD_FILENAMES.
      - name: List Intel's runtime in the registry
        run: |
          $library = python -c "from minifuser.runtime.opencl.loader import *; print(intel_library())"
          reg add HKLM\SOFTWARE\Khronos\OpenCL\Vendors /v $library /t REG_DWORD /d 0 /f
      - run: minifuser doctor
      - run: minifuser demo
      - run: pytest -n auto
