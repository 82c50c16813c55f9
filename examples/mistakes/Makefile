# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Each program makes one mistake. Documentation/troubleshooting.md explains them.

PROGRAMS := $(basename $(wildcard *.c))
CFLAGS ?= -Wall -Wextra
LDLIBS := -libverbs

all: $(PROGRAMS)

key_used_twice: LDLIBS += -lsofthca

%: %.c common.h
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< $(LDLIBS)

clean:
	$(RM) $(PROGRAMS)

.PHONY: all clean
