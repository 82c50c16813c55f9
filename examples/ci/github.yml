# SPDX-License-Identifier: GPL-2.0
#
# For .github/workflows/ of a project that has softhca as a submodule, in softhca/.
name: RDMA tests
on: [push, pull_request]
jobs:
  test:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        kernel: ['6.12', '7.3']
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: ./softhca
        with:
          kernel: ${{ matrix.kernel }}
          packages: g++ libgtest-dev
          memory: 4G
          cpus: 4
          run: |
            ibv_devinfo
            make check
