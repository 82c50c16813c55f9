# SPDX-License-Identifier: GPL-2.0
#
# All but "install" and "uninstall" goes through scripts/softhca-vm, which installs what it needs.
# The kernel's build system reads Kbuild, not this file.

KERNEL ?= 7.3
VM := scripts/softhca-vm --kernel $(KERNEL)

.PHONY: all demo test test-full test-debug lint sim fuzz stress apps help
.PHONY: bench bench-programs bench-plots deb install uninstall test-packages test-dkms-in-guest
# Each of these wants all the CPUs.
.NOTPARALLEL:

all:
	@$(VM) --build-only
	@echo "built the modules for Linux $(KERNEL), and the provider"

demo:
	@$(VM) --timeout 300 -- scripts/demo.sh

test lint sim apps:
	@scripts/softhca-check $@

test-full:
	@scripts/softhca-check test slow

test-debug:
	@scripts/softhca-check debug

# FUZZ_SECONDS and STRESS_SECONDS reach the script in its environment.
fuzz stress:
	@scripts/softhca-check -v $@

# Compiled in the toolbox, for a guest would take many times as long over it.
bench-programs:
	@$(VM) --build-only
	@$(VM) --toolbox -- sh -c 'make -s -C $$SOFTHCA_SRC/scripts/softhca_bench O=$$SOFTHCA_BUILD/bench'

# A guest with the drop-in has all three drivers.
bench: bench-programs
	@set -f; $(VM) --driver compat --peer 'scripts/softhca-bench --serve &' -- \
		scripts/softhca-bench $(BENCH)

bench-plots:
	cp bench-results/bandwidth.svg bench-results/latency.svg Documentation/

deb:
	@$(VM) --toolbox -- sh -c '$$SOFTHCA_SRC/scripts/make-deb' || \
		{ echo "deb: the packages were not built"; exit 1; }

# DROPIN, RELEASES, RDMA_CORE_SRC and DESTDIR reach the script in its environment.
install uninstall:
	@scripts/softhca-install $@

test-packages:
	@tests/packages/run

test-dkms-in-guest:
	@tests/packages/run slow

help:
	@echo "make            build the modules and the provider"
	@echo "make demo       boot a guest, and move data with rping and ib_write_bw"
	@echo "make test       unit tests, the simulator, and the suites in guests of both kernels"
	@echo "make test-full  those, and the slow ones"
	@echo "make test-debug the guest suites and failed allocations, on the debug kernel"
	@echo "make lint       checkpatch, sparse, shellcheck, flake8 and mypy"
	@echo "make sim        a long run of the simulator, for SIM_SEEDS=10000"
	@echo "make fuzz       packets and rings under libFuzzer, for FUZZ_SECONDS=1800"
	@echo "make stress     all kinds of work and disturbance, for STRESS_SECONDS=300 on each kernel"
	@echo "make apps       NVMe-oF, NFS, MPI and other real software, on both kernels and links"
	@echo "make bench      softhca against the kernel's rxe; BENCH=--help tells of its options"
	@echo "make bench-plots  put the last benchmark's plots in Documentation/"
	@echo "make deb        build Debian packages into dist/"
	@echo "make install    install on this machine, through DKMS; DROPIN=1 adds the drop-in"
	@echo "make uninstall  remove what make install put there"
	@echo "make test-packages       install both ways, and boot the results"
	@echo "make test-dkms-in-guest  install the packages inside a running guest (slow)"
	@echo "KERNEL=6.12 chooses the other kernel for make, make demo and make bench."
