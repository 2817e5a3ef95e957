# SPDX-License-Identifier: GPL-2.0
# make install and make uninstall. Included by the top Makefile.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
PYTHONDIR ?= $(PREFIX)/lib/python3/dist-packages
# udev looks in these two prefixes only.
UDEVDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),$(PREFIX)/lib,/etc)/udev/rules.d
SHARE := $(PREFIX)/share

VERSION := $(shell sed -n 's/^.define NGPOLL_VERSION "\(.*\)"/\1/p' module/base/version.h)
MODULE_FILE = /lib/modules/$(KERNEL_RELEASE)/updates/ngpoll.ko
DKMS_SOURCE = /usr/src/ngpoll-$(VERSION)
DEPMOD = $(if $(DESTDIR),,depmod $(KERNEL_RELEASE))

PYTHON_FILES := $(shell cd userspace/python && find ngpoll -type f ! -name '*.pyc')
MODULE_SOURCES := Kbuild $(filter-out %.mod.c %/probes.h,$(wildcard module/*.[ch] module/*/*.[ch])) \
	module/compat/probe.sh
MAN_PAGES := $(notdir $(wildcard Documentation/man/*.[1-8]))
man_path = $(SHARE)/man/man$(subst .,,$(suffix $(1)))/$(1)

# Each is MODE:SOURCE:DESTINATION, so that uninstall cannot miss one.
FILES := 755:$(BUILD)/bin/ngbench:$(PREFIX)/bin/ngbench \
	755:$(BUILD)/install/ngpoll:$(PREFIX)/bin/ngpoll \
	755:scripts/one-core-peak.sh:$(PREFIX)/bin/ngpoll-one-core-peak \
	644:$(STATIC_LIB):$(LIBDIR)/libngpoll.a \
	644:$(SHARED_LIB).$(LIB_VERSION):$(LIBDIR)/libngpoll.so.$(LIB_VERSION) \
	644:$(BUILD)/install/libngpoll.pc:$(LIBDIR)/pkgconfig/libngpoll.pc \
	644:userspace/lib/include/libngpoll.h:$(PREFIX)/include/libngpoll.h \
	644:module/uapi/ngpoll.h:$(PREFIX)/include/ngpoll.h \
	644:packaging/60-ngpoll.rules:$(UDEVDIR)/60-ngpoll.rules \
	644:packaging/ngpoll.conf:$(SHARE)/doc/ngpoll/examples/ngpoll.conf \
	$(foreach name,ngbench ngpoll, \
		644:packaging/$(name).bash:$(SHARE)/bash-completion/completions/$(name)) \
	$(foreach page,$(MAN_PAGES),644:Documentation/man/$(page):$(call man_path,$(page))) \
	$(foreach page,$(wildcard Documentation/*.md),644:$(page):$(SHARE)/doc/ngpoll/$(notdir $(page))) \
	$(foreach file,$(PYTHON_FILES),644:userspace/python/$(file):$(PYTHONDIR)/$(file))
field = $(word $(1),$(subst :, ,$(2)))
define newline


endef

.PHONY: install install-module install-dkms install-tools uninstall
install: install-module install-tools

install-module: module
	install -Dm644 ngpoll.ko "$(DESTDIR)$(MODULE_FILE)"
	$(DEPMOD)

install-dkms:
	$(foreach file,$(MODULE_SOURCES),@install -Dm644 $(file) "$(DESTDIR)$(DKMS_SOURCE)/$(file)"$(newline))
	sed 's/@VERSION@/$(VERSION)/' packaging/dkms.conf >"$(DESTDIR)$(DKMS_SOURCE)/dkms.conf"
	$(if $(DESTDIR),,dkms install ngpoll/$(VERSION))

install-tools: tools
	@mkdir -p $(BUILD)/install
	sed 's|@PYTHONDIR@|$(PYTHONDIR)|' packaging/launcher.in >$(BUILD)/install/ngpoll
	sed 's|^prefix=.*|prefix=$(PREFIX)|; s|^libdir=.*|libdir=$(LIBDIR)|' $(PC_FILE) \
		>$(BUILD)/install/libngpoll.pc
	$(foreach file,$(FILES),@install -Dm$(call field,1,$(file)) $(call field,2,$(file)) \
		"$(DESTDIR)$(call field,3,$(file))"$(newline))
	ln -sf libngpoll.so.$(LIB_VERSION) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libngpoll.so"
	@# The Python package must find its library under a prefix that the loader does not search.
	mkdir -p "$(DESTDIR)$(PYTHONDIR)/ngpoll/bundled"
	ln -sf "$(LIBDIR)/$(SONAME)" "$(DESTDIR)$(PYTHONDIR)/ngpoll/bundled"
	$(if $(DESTDIR),,-ldconfig)

uninstall:
	$(if $(DESTDIR),,$(if $(wildcard /var/lib/dkms/ngpoll/$(VERSION)),dkms remove ngpoll/$(VERSION) --all))
	@$(RM) $(foreach file,$(FILES),"$(DESTDIR)$(call field,3,$(file))")
	$(RM) "$(DESTDIR)$(LIBDIR)/$(SONAME)" "$(DESTDIR)$(LIBDIR)/libngpoll.so" "$(DESTDIR)$(MODULE_FILE)"
	$(RM) -r "$(DESTDIR)$(PYTHONDIR)/ngpoll" "$(DESTDIR)$(SHARE)/doc/ngpoll" "$(DESTDIR)$(DKMS_SOURCE)"
	-$(DEPMOD)
	$(if $(DESTDIR),,-ldconfig)
