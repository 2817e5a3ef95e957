# SPDX-License-Identifier: GPL-2.0
BUILD ?= build
KERNEL_RELEASE ?= $(shell uname -r)
KDIR ?= /lib/modules/$(KERNEL_RELEASE)/build
IN_ROOT := scripts/in-root env PYTHONPATH=scripts:userspace/python

.PHONY: all module tools compare targets profile traffic test test-all test-sanitized lint clean
.PHONY: test-arm64 guest-build guest-module
all: module tools

module:
	@test -d $(KDIR) || { echo "$(KDIR) is missing. Install the kernel's headers" \
		"(linux-headers-$(KERNEL_RELEASE)) or set KDIR." >&2; exit 1; }
	$(MAKE) -C $(KDIR) M=$(CURDIR) modules

include userspace/tools.mk
include packaging/install.mk

compare targets profile traffic:
	@$(IN_ROOT) python3 -m ngvm.$@ $(ARGS)

# One test file, and so one guest, at a time on each CPU.
PYTEST := $(IN_ROOT) pytest -n auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder
test:
	$(PYTEST) -m 'not slow' $(ARGS)
test-all:
	$(PYTEST) $(ARGS)
# The other folders test the Python tools, the packages and the manual, and not the kernel's side.
test-sanitized:
	NGPOLL_SANITIZER=1 $(PYTEST) --ignore tests/project --ignore tests/tools $(ARGS)
test-arm64:
	NGPOLL_ARCH=arm64 $(PYTEST) tests/arm64 $(ARGS)

lint:
	$(IN_ROOT) scripts/lint

clean:
	$(RM) -r build
	$(RM) ngpoll.ko ngpoll.mod* module/compat/probes.h Module.symvers modules.order \
		$(foreach folder,. module module/* tests/unit,$(folder)/*.o $(folder)/.*.cmd)

# What a guest runs. It is built in the Debian root, apart from the host's own build.
guest-build: guest-module
	$(MAKE) BUILD=build/guest tools examples guest-programs \
		$(if $(CROSS_COMPILE),,fio-engine $(if $(SPDK_DIR),spdk-bdev))
	python3 -m compileall -q userspace/python

# Kbuild writes beside the sources, so it gets a tree of links to them.
GUEST_KERNEL ?= $(notdir $(wildcard /lib/modules/6.12.*))
MODULE_TREE ?= build/guest/module-$(GUEST_KERNEL)$(if $(INJECT),-inject)
MODULE_LINKS := $(addprefix $(MODULE_TREE)/,$(MODULE_SOURCES) $(wildcard tests/unit/*.[ch]))
guest-module: $(MODULE_LINKS)
	find $(MODULE_TREE) -xtype l -delete
	$(MAKE) -C /lib/modules/$(GUEST_KERNEL)/build M=$(CURDIR)/$(MODULE_TREE) modules
	$(MAKE) $(MODULE_TREE)/stripped.ko

# A guest reads the module at each load, and its debug information is 25 times the rest.
%/stripped.ko: %/ngpoll.ko
	$(CROSS_COMPILE)strip --strip-debug -o $@ $<

$(MODULE_LINKS): $(MODULE_TREE)/%:
	@mkdir -p $(@D)
	@ln -sf $(CURDIR)/$* $@
