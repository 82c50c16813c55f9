# SPDX-License-Identifier: GPL-2.0
#
#   make install [DESTDIR=DIR]
#
# The package is private. It sits beside the script, where Python looks first.

BINDIR ?= /usr/bin
PRIVATEDIR ?= /usr/share/softhca
MANDIR ?= /usr/share/man
COMPLETIONDIR ?= /usr/share/bash-completion/completions
UNITDIR ?= /usr/lib/systemd/system
UDEVDIR ?= /usr/lib/udev/rules.d

.PHONY: all install

all:

install:
	install -D -m 755 -t "$(DESTDIR)"$(PRIVATEDIR) softhca
	install -D -m 644 -t "$(DESTDIR)"$(PRIVATEDIR)/softhca_cli softhca_cli/*.py
	install -D -m 644 -t "$(DESTDIR)"$(MANDIR)/man8 softhca.8
	install -D -m 644 completion.bash "$(DESTDIR)"$(COMPLETIONDIR)/softhca
	install -d "$(DESTDIR)"$(BINDIR)
	ln -sfr "$(DESTDIR)"$(PRIVATEDIR)/softhca "$(DESTDIR)"$(BINDIR)/softhca
	install -D -m 644 -t "$(DESTDIR)"/etc/softhca devices.conf
	install -D -m 644 -t "$(DESTDIR)"$(UNITDIR) softhca.service
	install -D -m 644 -t "$(DESTDIR)"$(UDEVDIR) 90-softhca.rules
