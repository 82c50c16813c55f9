# SPDX-License-Identifier: GPL-2.0
#
#   make O=DIR, in the toolbox or in a guest

ifeq ($(O),)
$(error Set O to a build directory)
endif

# The toolbox hasn't libsofthca installed, so take it from where the runner staged it.
STAGED := $(SOFTHCA_BUILD)/provider-root/usr
CFLAGS := -O2 -g -Wall -Wextra -Wno-unused-parameter -Werror -D_GNU_SOURCE -pthread -I$(STAGED)/include
LDLIBS := -L$(STAGED)/lib/x86_64-linux-gnu -lsofthca -lrdmacm -libverbs

.DELETE_ON_ERROR:

$(O)/worker: $(patsubst worker/%.c,$(O)/%.o,$(wildcard worker/*.c))
	$(CC) $(CFLAGS) -o $@ $^ $(LDLIBS)

$(O)/%.o: worker/%.c $(wildcard worker/*.h) Makefile
	mkdir -p $(O)
	$(CC) $(CFLAGS) -c -o $@ $<
