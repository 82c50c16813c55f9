# SPDX-License-Identifier: GPL-2.0
name: softhca
description: Run a command in a Debian 13 guest that has an RDMA device
inputs:
  run:
    description: The bash script to run in the guest, as root. Its status is the step's.
    required: true
  working-directory:
    description: Where it runs. The guest shares this directory, and can write to it.
    default: .
  packages:
    description: Debian 13 packages or .deb files to install in the guest
    default: ''
  prepare:
    description: A bash script's file, to run once before the boot, with the network
    default: ''
  kernel:
    description: 6.12, 7.3, or the build directory of your own kernel
    default: '7.3'
  driver:
    description: softhca, compat for the drop-in, or rxe for the kernel's driver
    default: softhca
  memory:
    description: The guest's memory, such as 4G. By default 8G, or half of the machine's.
    default: ''
  cpus:
    description: The guest's number of CPUs
    default: '2'
  timeout:
    description: The seconds that the script gets
    default: '3600'
  container:
    description: Whether to start the guest from a Debian container. One of auto, always and never.
    default: auto
runs:
  using: composite
  steps:
    # Inputs travel in the environment, where no shell reads them as code.
    - shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SOFTHCA_ACTION_RUN: ${{ inputs.run }}
        SOFTHCA_ACTION_PACKAGES: ${{ inputs.packages }}
        SOFTHCA_ACTION_PREPARE: ${{ inputs.prepare }}
        SOFTHCA_ACTION_KERNEL: ${{ inputs.kernel }}
        SOFTHCA_ACTION_DRIVER: ${{ inputs.driver }}
        SOFTHCA_ACTION_MEMORY: ${{ inputs.memory }}
        SOFTHCA_ACTION_CPUS: ${{ inputs.cpus }}
        SOFTHCA_ACTION_TIMEOUT: ${{ inputs.timeout }}
        SOFTHCA_ACTION_CONTAINER: ${{ inputs.container }}
      run: '"$GITHUB_ACTION_PATH/scripts/softhca-action"'
