# SPDX-License-Identifier: GPL-2.0
# The library and the programs that use it. Included by the top Makefile.

# The first number is the shared library's, and changes only if old programs would break.
LIB_VERSION := 1.2.0
SONAME := libngpoll.so.$(firstword $(subst ., ,$(LIB_VERSION)))

CFLAGS ?= -O2 -g
# The objects keep their machine code too, so the static library links without it.
LTO ?= -flto=auto -ffat-lto-objects
PACKAGES := liburing libnvme json-c numa
PROJECT_CFLAGS = -std=gnu11 -D_GNU_SOURCE -Wall -Wextra $(WERROR) -pthread -fPIC \
	-fvisibility=hidden -fno-strict-aliasing -fno-tree-slp-vectorize -fno-semantic-interposition \
	-MMD -MP -Iuserspace/lib/include -Imodule/uapi \
	-iquote userspace/lib $(shell pkg-config --silence-errors --cflags $(PACKAGES))
LIB_LDLIBS := -luring -laio -lnvme -pthread

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
LIB_OBJECTS := $(call objects,userspace/lib/*.c userspace/lib/engines/*.c \
	userspace/lib/engines/*/*.c)
BENCH_OBJECTS := $(call objects,userspace/bench/*.c)
STATIC_LIB := $(BUILD)/lib/libngpoll.a
SHARED_LIB := $(BUILD)/lib/libngpoll.so
PC_FILE := $(BUILD)/lib/pkgconfig/libngpoll.pc
EXAMPLES := $(patsubst userspace/%.c,$(BUILD)/%,$(wildcard userspace/examples/*.c))

tools: $(BUILD)/bin/ngbench $(BUILD)/bin/ngpoll $(STATIC_LIB) $(SHARED_LIB) $(PC_FILE)
examples: $(EXAMPLES)

.PHONY: examples fio-engine spdk-bdev tool-dependencies guest-programs
tool-dependencies:
	@pkg-config --exists $(PACKAGES) || { echo "The tools need pkgconf, liburing-dev," \
		"libaio-dev, libnvme-dev, libjson-c-dev and libnuma-dev. Install them." >&2; exit 1; }

$(BUILD)/obj/%.o: %.c userspace/tools.mk | tool-dependencies
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(LTO) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(STATIC_LIB): $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(RM) $@
	$(AR) rcs $@ $^

$(SHARED_LIB): $(LIB_OBJECTS) userspace/lib/libngpoll.map
	@mkdir -p $(@D)
	$(CC) -fno-lto $(LDFLAGS) -shared -Wl,--no-undefined,-soname,$(SONAME) \
		-Wl,--version-script,userspace/lib/libngpoll.map -o $@.$(LIB_VERSION) \
		$(LIB_OBJECTS) $(LIB_LDLIBS)
	ln -sf $(@F).$(LIB_VERSION) $(@D)/$(SONAME)
	ln -sf $(SONAME) $@

$(PC_FILE): userspace/lib/libngpoll.pc.in userspace/lib/include/libngpoll.h module/uapi/ngpoll.h \
		userspace/tools.mk
	install -Dm644 -t $(BUILD)/include $(filter %.h,$^)
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(LIB_VERSION)/; s/@PRIVATE@/$(LIB_LDLIBS)/' $< >$@

# They are built as a user's program would be.
$(BUILD)/examples/%: userspace/examples/%.c $(SHARED_LIB) $(PC_FILE)
	@mkdir -p $(@D)
	$(CC) -Wall -Wextra $(WERROR) $(CFLAGS) $(LDFLAGS) -Wl,-rpath,'$$ORIGIN/../lib' -o $@ $< \
		$$(PKG_CONFIG_PATH=$(dir $(PC_FILE)) pkg-config --cflags --libs libngpoll liburing)

# An engine must be built against the source of the fio that will load it, after ./configure.
FIO_SRC ?= $(BUILD)/fio-source
fio-engine: $(BUILD)/lib/ngpoll-fio.so

$(BUILD)/fio-source/config-host.h:
	$(RM) -r $(@D) $(@D).download
	mkdir -p $(@D).download
	cd $(@D).download && apt-get source fio || { echo "Debian's fio source package could not be" \
		"fetched. Enable deb-src and install dpkg-dev, or set FIO_SRC." >&2; exit 1; }
	mv $(@D).download/fio-*/ $(@D)
	$(RM) -r $(@D).download
	cd $(@D) && ./configure --disable-native >/dev/null

%/config-host.h:
	@echo "$@ is missing. Set FIO_SRC to fio's source, and run ./configure there." >&2; exit 1

FIO_OBJECTS := $(call objects,userspace/fio/*.c)
$(FIO_OBJECTS): $(FIO_SRC)/config-host.h
# verify.h needs what FIO_INTERNAL shows.
$(FIO_OBJECTS): PROJECT_CFLAGS += -isystem $(FIO_SRC) -include $(FIO_SRC)/config-host.h -DFIO_INTERNAL
$(BUILD)/lib/ngpoll-fio.so: $(FIO_OBJECTS) $(STATIC_LIB)
	$(CC) -fno-lto $(LDFLAGS) -shared -Wl,--exclude-libs,ALL -o $@ $^ $(LIB_LDLIBS)

# The bdev module is built against the user's own SPDK, whose application supplies SPDK's symbols.
SPDK_OBJECTS := $(call objects,userspace/spdk/*.c)
SPDK_CONFIG := $(SPDK_DIR)/include/spdk/config.h
spdk-bdev: $(BUILD)/lib/ngpoll-bdev.so

$(SPDK_CONFIG):
	@echo "$@ is missing. Set SPDK_DIR to SPDK's source or prefix, once SPDK is built." >&2; exit 1

$(SPDK_OBJECTS): $(SPDK_CONFIG)
$(SPDK_OBJECTS): PROJECT_CFLAGS += -isystem $(SPDK_DIR)/include -Wno-unused-parameter
$(BUILD)/lib/ngpoll-bdev.so: $(SPDK_OBJECTS) $(STATIC_LIB)
	$(CC) $(LTO) $(CFLAGS) $(LDFLAGS) -shared -Wl,--exclude-libs,ALL -o $@ $^ $(LIB_LDLIBS)

$(BUILD)/bin/ngbench: $(BENCH_OBJECTS) $(STATIC_LIB)
	@mkdir -p $(@D)
	$(CC) $(LTO) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIB_LDLIBS) -ljson-c -lnuma -lm

# Each C file in these folders is a program of its own.
GUEST_SOURCES := $(filter-out $(if $(CROSS_COMPILE),%-i386.c), \
	$(wildcard tests/guest/*.c scripts/ngvm/*.c))
guest-programs: $(addprefix $(BUILD)/bin/,$(basename $(notdir $(GUEST_SOURCES))))

define link_guest_program
	@mkdir -p $(@D)
	$(CC) -fno-lto $(LDFLAGS) -o $@ $^ $(LIB_LDLIBS)
endef
$(BUILD)/bin/%: $(BUILD)/obj/tests/guest/%.o $(STATIC_LIB)
	$(link_guest_program)
$(BUILD)/bin/%: $(BUILD)/obj/scripts/ngvm/%.o $(STATIC_LIB)
	$(link_guest_program)

# It shares no library with the 64-bit ones.
$(BUILD)/bin/calls-i386: tests/guest/calls-i386.c
	@mkdir -p $(@D)
	$(CC) -m32 -D_GNU_SOURCE -Wall -Wextra $(WERROR) $(CFLAGS) -o $@ $<

# It runs the Python package from the checkout, with this build's library.
$(BUILD)/bin/ngpoll: userspace/tools.mk
	@mkdir -p $(@D)
	printf '%s\n' '#!/bin/sh' \
		'export LD_LIBRARY_PATH="$(abspath $(BUILD))/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"' \
		'PYTHONPATH="$(CURDIR)/userspace/python" exec python3 -B -m ngpoll "$$@"' >$@
	chmod +x $@

.SECONDARY:
-include $(patsubst %.o,%.d,$(LIB_OBJECTS) $(BENCH_OBJECTS) $(FIO_OBJECTS) $(SPDK_OBJECTS) \
	$(call objects,$(GUEST_SOURCES)))
