# SPDX-License-Identifier: GPL-2.0
#
#   make install install-dropin [DESTDIR=DIR]
#
# Puts the sources where DKMS looks for them. It registers and compiles nothing.

version := $(shell sed -n '1s/.*(\(.*\)).*/\1/p' ../debian/changelog)
driver := drivers/infiniband/sw/softhca

# $(call sources,NAME,FILES)
define sources
	cd .. && for file in Kbuild $(driver)/Kbuild $2; do \
		install -D -m 644 $$file "$(DESTDIR)/usr/src/$1-$(version)/$$file" || exit; \
	done
	sed 's/#MODULE_VERSION#/$(version)/' $1.conf >"$(DESTDIR)/usr/src/$1-$(version)/dkms.conf"
	chmod 644 "$(DESTDIR)/usr/src/$1-$(version)/dkms.conf"
endef

.PHONY: version install install-dropin

version:
	@echo $(version)

install:
	$(call sources,softhca,$$(find $(driver) include -name '*.[ch]' ! -name '*.mod.c'))
	install -D -m 755 -t "$(DESTDIR)/usr/libexec/softhca" unload

install-dropin:
	$(call sources,softhca-rxe,$(driver)/dropin.c $$(find $(driver) include -name '*.h'))
