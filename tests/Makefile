# SPDX-License-Identifier: GPL-2.0
# The portable code in user space: unit tests, the simulator and the fuzzers.
# See Documentation/simulator.md and Documentation/fuzzing.md.

MAKEFLAGS += --no-print-directory

O ?= $(or $(TMPDIR),/tmp)/softhca-tests-$(shell id -u)
SRC ?= ../drivers/infiniband/sw/softhca
FIRST ?= 1
SEEDS ?= 10000
CHECK_SEEDS := 250

CFLAGS ?= -O1 -g
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# Flags for the portable code alone, and for linking it.
INSTRUMENT ?=
# The kernel's dialect, but for overflow, which UBSan is here to see.
DIALECT := -std=gnu11 -funsigned-char -fno-strict-aliasing
WARNINGS := -Wall -Wextra -Wmissing-prototypes -Werror -Wno-unused-parameter -Wno-sign-compare \
	-Wno-missing-field-initializers -Wno-c23-extensions
COMPILE := $(CC) $(DIALECT) $(WARNINGS) $(SANITIZE) $(CFLAGS) $(CPPFLAGS) \
	-Ienv -I$(SRC) -I../include/uapi

portable := $(wildcard $(foreach dir,wire queue mem transport,$(SRC)/$(dir)/*.c))
mains := env/test.c fuzz/libfuzzer.c
shared := $(portable:$(SRC)/%.c=$(O)/softhca/%.o) \
	$(patsubst %.c,$(O)/%.o,$(filter-out $(mains),$(wildcard env/*.c fuzz/*.c)))
objects := $(shared) $(patsubst %.c,$(O)/%.o,env/test.c $(wildcard unit/*.c sim/*.c))
program := $(O)/softhca-tests
fuzzers := $(O)/fuzz-packets $(O)/fuzz-rings

.PHONY: all check sim fuzzers clean FORCE
all: $(program)

# These need CC=clang. fuzz/run builds and runs them.
fuzzers: $(fuzzers)

check: $(program)
	@$(program) -n $(CHECK_SEEDS)

sim: $(program)
	@$(program) -s $(FIRST) -n $(SEEDS) sim_

clean:
	rm -f $(program) $(fuzzers) $(objects) $(objects:.o=.d) $(O)/command

# Changes when the compiler, its flags or the set of files does.
$(O)/command: FORCE
	@mkdir -p $(@D)
	@(echo '$(COMPILE) $(INSTRUMENT) $(objects)'; $(CC) --version) >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

define compile
	@mkdir -p $(@D)
	@echo '  CC      $(@:$(O)/%=%)'
	@$(COMPILE) $(1) -MMD -MP -c $< -o $@
endef

$(O)/softhca/%.o: $(SRC)/%.c $(O)/command
	$(call compile,$(INSTRUMENT))

$(O)/%.o: %.c $(O)/command
	$(compile)

$(program): $(objects)
	@echo '  LD      $(@F)'
	@$(CC) $(SANITIZE) $(INSTRUMENT) $(LDFLAGS) $^ -o $@

$(fuzzers:=.o): $(O)/fuzz-%.o: fuzz/libfuzzer.c $(O)/command
	$(call compile,-DFUZZ_TARGET=fuzz_$*)

$(fuzzers): %: %.o $(shared)
	@echo '  LD      $(@F)'
	@$(CC) $(SANITIZE) $(INSTRUMENT) -fsanitize=fuzzer $(LDFLAGS) $^ -o $@

-include $(objects:.o=.d) $(fuzzers:=.d)
