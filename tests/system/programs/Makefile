# SPDX-License-Identifier: GPL-2.0
#
#   make O=DIR

ifeq ($(O),)
$(error Set O to a build directory)
endif

CFLAGS := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE

.PHONY: all
.DELETE_ON_ERROR:

all: $(addprefix $(O)/,exchange flood holder multicast prefetcher rds stranger survivor)

$(O)/exchange: plan.c plan.h

$(O)/%: %.c endpoint.c endpoint.h Makefile
	mkdir -p $(O)
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -libverbs
