# SPDX-License-Identifier: GPL-2.0
# The library and the programs that use it. Included by the top Makefile.

CFLAGS ?= -O2 -g
PACKAGES := liburing libnvme json-c numa
PROJECT_CFLAGS = -std=gnu11 -D_GNU_SOURCE -Wall -Wextra $(WERROR) -pthread -fPIC \
	-fvisibility=hidden -fno-strict-aliasing -MMD -MP -Iuserspace/lib/include -iquote userspace/lib \
	$(shell pkg-config --silence-errors --cflags $(PACKAGES))
LIB_LDLIBS := -luring -laio -lnvme -pthread

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
LIB_OBJECTS := $(call objects,userspace/lib/*.c userspace/lib/engines/*.c userspace/vfio/*.c)
BENCH_OBJECTS := $(call objects,userspace/bench/*.c)
STATIC_LIB := $(BUILD)/lib/libngpoll.a

tools: $(BUILD)/bin/ngbench $(STATIC_LIB) $(BUILD)/lib/libngpoll.so

.PHONY: tool-dependencies guest-programs
tool-dependencies:
	@pkg-config --exists $(PACKAGES) || { echo "The tools need pkgconf, liburing-dev," \
		"libaio-dev, libnvme-dev, libjson-c-dev and libnuma-dev. Install them." >&2; exit 1; }

$(BUILD)/obj/%.o: %.c userspace/tools.mk | tool-dependencies
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(STATIC_LIB): $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/lib/libngpoll.so: $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -shared -Wl,--no-undefined -o $@ $^ $(LIB_LDLIBS)

$(BUILD)/bin/ngbench: $(BENCH_OBJECTS) $(STATIC_LIB)
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(LIB_LDLIBS) -ljson-c -lnuma -lm

# Each C file beside the tests and the guest's scripts is a program of its own.
GUEST_SOURCES := $(wildcard tests/*.c scripts/ngvm/*.c)
guest-programs: $(addprefix $(BUILD)/bin/,$(basename $(notdir $(GUEST_SOURCES))) ngpoll)

define link_guest_program
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(LIB_LDLIBS)
endef
$(BUILD)/bin/%: $(BUILD)/obj/tests/%.o $(STATIC_LIB)
	$(link_guest_program)
$(BUILD)/bin/%: $(BUILD)/obj/scripts/ngvm/%.o $(STATIC_LIB)
	$(link_guest_program)

# It shares no library with the 64-bit ones.
$(BUILD)/bin/calls-i386: tests/calls-i386.c
	@mkdir -p $(@D)
	$(CC) -m32 -D_GNU_SOURCE -Wall -Wextra $(WERROR) $(CFLAGS) -o $@ $<

# The guest has no network to pip install with, so it runs the harness from the checkout.
$(BUILD)/bin/ngpoll: userspace/tools.mk
	@mkdir -p $(@D)
	printf '#!/bin/sh\nPYTHONPATH=%s exec python3 -B -m ngpoll "$$@"\n' $(CURDIR)/userspace/harness >$@
	chmod +x $@

.SECONDARY:
-include $(patsubst %.o,%.d,$(LIB_OBJECTS) $(BENCH_OBJECTS) $(call objects,$(GUEST_SOURCES)))
