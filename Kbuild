# SPDX-License-Identifier: GPL-2.0
obj-m := ngpoll.o

# The layers, from the top down. Documentation/design.md describes them.
layer = $(patsubst %,module/$(1)/%.o,$(2))
ngpoll-y := module/main.o module/pci.o module/binding.o
ngpoll-y += $(call layer,dev,ioctl names nodes partition publish)
ngpoll-y += $(call layer,passthru,ioctl uring_direct uring_finish uring_submit)
ngpoll-y += $(call layer,batch,buffers bulk file general io kick lists)
ngpoll-y += $(call layer,block,claim data disk end limits lists mq translate)
ngpoll-$(CONFIG_BLK_DEV_ZONED) += module/block/zones.o
ngpoll-y += $(call layer,diag,counters debugfs hwmon sysfs)
ngpoll-y += $(call layer,ctrl,admin events features firmware health host_memory identify \
	io_queues lease lifecycle ns ns_limits power recovery regs scan shares state user_admin watchdog)
ngpoll-y += $(call layer,queue,backlog cache execute lasting map peek queue redirect setup shadow \
	stats trace waiting)
ngpoll-y += $(call layer,cmd,bounce budget buffers confine dma lengths parts pins policy premapped \
	scatter)
ngpoll-y += $(call layer,base,addresses params queue_counts quirks timeouts workqueues)
ccflags-y += -I$(src)/module

# The test build. Only a checkout has the unit tests.
ifeq ($(INJECT),1)
ngpoll-y += module/base/inject.o $(patsubst $(src)/%.c,%.o,$(wildcard $(src)/tests/unit/*.c))
ccflags-y += -DNGPOLL_INJECT
endif

# What this kernel has is found by compiling, since stable backports move these interfaces.
ccflags-y += -I$(obj)/module/compat
probes := module/compat/probes.h
targets += $(probes)
clean-files += $(probes)

quiet_cmd_probes = PROBE   $@
      cmd_probes = mkdir -p $(@D); $(CONFIG_SHELL) $< $(KERNELRELEASE) \
	$(CC) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) -include $(srctree)/include/linux/compiler_types.h \
	$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) -DKBUILD_MODNAME='"probe"' >$@

$(obj)/$(probes): $(src)/module/compat/probe.sh $(src)/module/compat/probes.c FORCE
	$(call if_changed,probes)

$(addprefix $(obj)/,$(ngpoll-y)): $(obj)/$(probes)
