# SPDX-License-Identifier: GPL-2.0
#
# The benchmark's programs: make O=DIRECTORY, in the toolbox or in a guest.

RIG := ../../pyverbs-tests/c
# The toolbox hasn't libsofthca installed, so take it from where the runner staged it.
STAGED := $(SOFTHCA_BUILD)/provider-root/usr
CFLAGS := -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -I$(RIG) -I$(STAGED)/include
LDFLAGS := -L$(STAGED)/lib/x86_64-linux-gnu
ON_RIG := $(addprefix $(O)/,growth keys sharing traffic)

all: $(O)/limits $(ON_RIG)

$(ON_RIG): $(RIG)/rig.c $(wildcard $(RIG)/*.h)
$(ON_RIG): LDLIBS += -libverbs
$(O)/traffic: connection.c
$(O)/keys $(O)/sharing: LDLIBS += -lsofthca

$(O)/%: %.c $(wildcard *.h) Makefile
	mkdir -p $(O)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.c,$^) $(LDLIBS)
