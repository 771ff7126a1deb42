# Builds the archives and the wheels, tests them on real Linux and Windows, and for a version's tag
# drafts a release. It also builds and tests a clone on macOS.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    container: debian:12
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: cuda
          create-args: cuda-version=13.0 cuda-nvcc-impl cuda-cudart-static libcublas-dev
      - run: tools/release.sh
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/godwit*

  archives:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: ubuntu-22.04, target: linux-x86_64, program: bin/godwit}
          - {system: ubuntu-22.04-arm, target: linux-aarch64, program: bin/godwit}
          - {system: windows-2022, target: windows-x86_64, program: godwit.exe}
    runs-on: ${{ matrix.system }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: |
          pip install openai
          mkdir trial && cd trial
          cmake -E tar xf ../dist/godwit-*-${{ matrix.target }}.*
          python ../tools/check_release.py ./godwit-*/${{ matrix.program }}

  wheels:
    needs: build
    strategy:
      matrix:
        python: ["3.11", "3.14"]
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: |
          pip install numpy openai
          pip install --no-index --find-links dist godwit-rwkv
          mkdir trial && cd trial
          python ../tools/check_release.py godwit

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: |
          ./run.sh --version
          python -m pip install openai
          mkdir trial && cd trial
          python ../tools/check_release.py ../build/godwit

  publish:
    if: github.ref_type == 'tag'
    needs: [archives, wheels]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum godwit* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft godwit* SHA256SUMS
