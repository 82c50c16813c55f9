# SPDX-License-Identifier: GPL-2.0
# The portable code in user space: unit tests and the simulator. See Documentation/simulator.md.

MAKEFLAGS += --no-print-directory

O ?= $(or $(TMPDIR),/tmp)/softhca-tests-$(shell id -u)
SRC ?= ../drivers/infiniband/sw/softhca
FIRST ?= 1
SEEDS ?= 10000
CHECK_SEEDS := 250

CFLAGS ?= -O1 -g
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# The kernel's dialect, but for overflow, which UBSan is here to see.
DIALECT := -std=gnu11 -funsigned-char -fno-strict-aliasing
WARNINGS := -Wall -Wextra -Wmissing-prototypes -Werror -Wno-unused-parameter -Wno-sign-compare \
	-Wno-missing-field-initializers
COMPILE := $(CC) $(DIALECT) $(WARNINGS) $(SANITIZE) $(CFLAGS) $(CPPFLAGS) \
	-Ienv -I$(SRC) -I../include/uapi

portable := $(wildcard $(foreach dir,wire queue mem transport,$(SRC)/$(dir)/*.c))
objects := $(portable:$(SRC)/%.c=$(O)/softhca/%.o) \
	$(patsubst %.c,$(O)/%.o,$(wildcard env/*.c unit/*.c sim/*.c))
program := $(O)/softhca-tests

.PHONY: all check sim clean FORCE
all: $(program)

check: $(program)
	@$(program) -n $(CHECK_SEEDS)

sim: $(program)
	@$(program) -s $(FIRST) -n $(SEEDS) sim_

clean:
	rm -f $(program) $(objects) $(objects:.o=.d) $(O)/command

# Changes when the compiler, its flags or the set of files does.
$(O)/command: FORCE
	@mkdir -p $(@D)
	@(echo '$(COMPILE) $(objects)'; $(CC) --version) >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

define compile
	@mkdir -p $(@D)
	@echo '  CC      $(@:$(O)/%=%)'
	@$(COMPILE) -MMD -MP -c $< -o $@
endef

$(O)/softhca/%.o: $(SRC)/%.c $(O)/command
	$(compile)

$(O)/%.o: %.c $(O)/command
	$(compile)

$(program): $(objects)
	@echo '  LD      $(@F)'
	@$(CC) $(SANITIZE) $(LDFLAGS) $^ -o $@

-include $(objects:.o=.d)
