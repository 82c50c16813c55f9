# SPDX-License-Identifier: GPL-2.0
#
# For .gitlab-ci.yml of a project that has softhca as a submodule, in softhca/.
# The GitLab runner has to start privileged containers.
rdma-tests:
  image: debian:13
  parallel:
    matrix:
      - KERNEL: ['6.12', '7.3']
  variables:
    GIT_SUBMODULE_STRATEGY: normal
    # On the builds volume, since a layer can't be made on the container's own overlayfs.
    SOFTHCA_CACHE: $CI_BUILDS_DIR/softhca-cache
  before_script:
    - apt-get update && apt-get install --yes --no-install-recommends python3
  script:
    - softhca/scripts/softhca-vm --kernel "$KERNEL" --packages 'g++ libgtest-dev'
      --memory 4G --cpus 2 -- make check
