# SPDX-License-Identifier: GPL-2.0
#
#   make O=DIR

ifeq ($(O),)
$(error Set O to a build directory)
endif

top := ../..
rig := $(top)/pyverbs-tests/c
abi := $(top)/include/uapi/rdma/softhca-abi.h
CFLAGS := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -fno-strict-aliasing -pthread

.PHONY: all library
.DELETE_ON_ERROR:

all: $(O)/arguments $(O)/allocations

# Position independent, so that it lies far from the memory that it registers.
$(O)/arguments: $(wildcard arguments/*) $(abi) Makefile
	mkdir -p $(O)
	$(CC) $(CFLAGS) -I$(top)/include/uapi -fPIE -pie -o $@ $(filter %.c,$^)

$(O)/allocations: $(wildcard allocations/*) $(rig)/rig.c $(rig)/rig.h Makefile | library
	mkdir -p $(O)
	$(CC) $(CFLAGS) -I$(rig) -I$(O)/root/include -L$(O)/root/lib -o $@ $(filter %.c,$^) \
		-libverbs -lsofthca

# A guest has libsofthca installed. The toolbox has what it takes to build it.
library:
ifneq ($(wildcard $(RDMA_CORE_SRC)),)
	$(MAKE) -C $(top)/provider install O=$(O)/provider DESTDIR=$(O)/root LIBDIR=/lib \
		INCLUDEDIR=/include
endif
