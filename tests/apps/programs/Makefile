# SPDX-License-Identifier: GPL-2.0
#
#   make O=DIR    builds these in DIR/apps, and the system tests' programs in DIR/system

ifeq ($(O),)
$(error Set O to a build directory)
endif

SYSTEM := ../../system/programs
CFLAGS := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -I$(SYSTEM)

.PHONY: all
.DELETE_ON_ERROR:

all: $(O)/apps/mpi $(O)/apps/reconnect
	$(MAKE) -C $(SYSTEM) O=$(O)/system

$(O)/apps/mpi: CC := mpicc
$(O)/apps/reconnect: LDLIBS := -lrdmacm

$(O)/apps/%: %.c $(SYSTEM)/endpoint.c $(SYSTEM)/endpoint.h Makefile
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) $(LDLIBS) -libverbs
