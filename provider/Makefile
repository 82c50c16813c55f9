# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#
#   make RDMA_CORE_SRC=DIR O=DIR [install DESTDIR=DIR]
#
# libibverbs' interface to providers is private and isn't packaged, so
# RDMA_CORE_SRC must be the source of the very rdma-core that will load us.

ifeq ($(and $(RDMA_CORE_SRC),$(O)),)
$(error Set RDMA_CORE_SRC to rdma-core's unpacked source and O to a build directory)
endif

core := $(abspath $(RDMA_CORE_SRC))
out := $(abspath $(O))
abi := $(shell sed -n 's/^set(IBVERBS_PABI_VERSION "\([0-9]*\)")/\1/p' $(core)/CMakeLists.txt)
ifeq ($(abi),)
$(error $(core) is not the source of rdma-core)
endif

# A provider of another interface would link, and then never be loaded.
libibverbs := $(wildcard $(shell $(CC) -print-file-name=libibverbs.so))
ifneq ($(libibverbs),)
ifeq ($(shell grep -c 'IBVERBS_PRIVATE_$(abi)\b' $(libibverbs)),0)
$(error $(core) is the source of another rdma-core than that of $(abspath $(libibverbs)))
endif
endif

CFLAGS ?= -O2 -g
PYTHON ?= python3
LIBDIR ?= /usr/lib/$(shell $(CC) -print-multiarch)
INCLUDEDIR ?= /usr/include
MANDIR ?= /usr/share/man
PYTHONDIR ?= /usr/lib/python3/dist-packages
SYSCONFDIR ?= /etc

# One file is both the provider and the library of direct verbs. Its minor
# version is that of the newest block in libsofthca.map.
version := $(lastword $(shell sed -n 's/^SOFTHCA_\([0-9.]*\) {/\1/p' libsofthca.map))
soname := libsofthca.so.1
lib := $(out)/libsofthca.so.$(version)
objects := $(patsubst %.c,$(out)/%.o,$(wildcard *.c))
uapi := ../include/uapi
generated := $(addprefix $(out)/include/kernel-abi/,ib_user_verbs.h softhca-abi.h)

flags := -std=gnu11 -fPIC -fvisibility=hidden -Wall -Wextra -Wshadow -Wmissing-prototypes \
	-D_GNU_SOURCE -DIBVERBS_PABI_VERSION=$(abi) -I. -I$(uapi) \
	-isystem $(out)/include -isystem $(core)/kernel-headers -isystem $(core) \
	-ffile-prefix-map=$(out)=. $(CPPFLAGS) $(CFLAGS)

.PHONY: all install clean FORCE
.DELETE_ON_ERROR:

all: $(lib) $(out)/softhca.driver

# libibverbs keeps a pointer to every provider that was ever loaded: hence nodelete.
$(lib): $(objects) libsofthca.map
	$(CC) -shared -Wl,--no-undefined,-z,nodelete,-soname,$(soname) \
		-Wl,--version-script=libsofthca.map $(LDFLAGS) -o $@ $(objects) -libverbs -pthread

$(out)/softhca.driver: | $(out)/settings
	echo 'driver softhca' >$@

$(out)/%.o: %.c $(out)/settings $(generated)
	$(CC) $(flags) -MMD -MP -c -o $@ $<

# Another compiler, other flags or another rdma-core rebuild everything.
settings := $(strip $(CC) $(flags) $(LDFLAGS))
ifneq ($(settings),$(file <$(out)/settings))
$(out)/settings: FORCE
endif
$(out)/settings: $(core)/CMakeLists.txt Makefile
	rm -rf $(out)/include
	mkdir -p $(out)/include/infiniband $(out)/include/kernel-abi
	ln -s $(core)/libibverbs/*.h $(core)/kernel-headers/rdma/ib_user_ioctl_verbs.h \
		$(out)/include/infiniband
	@echo '$(settings)' >$@

# DECLARE_DRV_CMD() wants each ABI structure as a macro too.
vpath %.h $(core)/kernel-headers/rdma $(uapi)/rdma
$(generated): $(out)/include/kernel-abi/%.h: %.h $(out)/settings
	$(PYTHON) $(core)/buildlib/make_abi_structs.py $< $@

# The modules of the softhca command that the Python module uses too.
shared := __init__ cgroupfs driver errors explanations output settings sizes values

install: all
	install -d "$(DESTDIR)"$(LIBDIR)/libibverbs "$(DESTDIR)"$(LIBDIR)/pkgconfig
	install -m 644 -t "$(DESTDIR)"$(LIBDIR) $(lib)
	ln -sf $(notdir $(lib)) "$(DESTDIR)"$(LIBDIR)/$(soname)
	ln -sf $(soname) "$(DESTDIR)"$(LIBDIR)/libsofthca.so
	ln -sf ../$(soname) "$(DESTDIR)"$(LIBDIR)/libibverbs/libsofthca-rdmav$(abi).so
	sed 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(version)|' \
		libsofthca.pc.in >"$(DESTDIR)"$(LIBDIR)/pkgconfig/libsofthca.pc
	chmod 644 "$(DESTDIR)"$(LIBDIR)/pkgconfig/libsofthca.pc
	install -D -m 644 -t "$(DESTDIR)"$(INCLUDEDIR)/infiniband softhcadv.h
	install -D -m 644 -t "$(DESTDIR)"$(INCLUDEDIR)/rdma $(uapi)/rdma/softhca-abi.h
	install -D -m 644 -t "$(DESTDIR)"$(MANDIR)/man3 man/*.3
	install -D -m 644 -t "$(DESTDIR)"$(MANDIR)/man7 man/*.7
	install -D -m 644 -t "$(DESTDIR)"$(PYTHONDIR)/softhca ../python/softhca/*.py \
		../python/softhca/py.typed
	install -D -m 644 -t "$(DESTDIR)"$(PYTHONDIR)/softhca/_cli \
		$(shared:%=../tools/softhca_cli/%.py)
	install -D -m 644 -t "$(DESTDIR)"$(SYSCONFDIR)/libibverbs.d $(out)/softhca.driver

clean:
	rm -rf $(lib) $(objects) $(objects:.o=.d) \
		$(addprefix $(out)/,include settings softhca.driver)

-include $(objects:.o=.d)
