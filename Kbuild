# SPDX-License-Identifier: GPL-2.0
obj-m := ngpoll.o
ngpoll-y := $(addprefix module/, \
	admin.o binding.o buffers.o ctrl.o dma.o effects.o io_queues.o ioctl.o lengths.o \
	main.o nodes.o ns.o pci.o policy.o queue.o sync.o sysfs.o uring.o watchdog.o)
