// SPDX-License-Identifier: GPL-2.0
/*
 * A QEMU plugin that records the guest's stores to memory, for traffic.py. Its one
 * argument is log=FILE. That file is a struct log, and recording starts when @room is set.
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "qemu.h"

#define LINE_SHIFT	6
#define LONGEST_INSN	15
#define LOCK_PREFIX	0xf0

struct log {
	uint64_t room, used;
	struct store {
		uint64_t instruction;
		uint32_t line;
		uint16_t cpu, locked;
	} stores[];
};

static struct log *log;

int qemu_plugin_version = 4;

static void *find_register(const char *name)
{
	struct qemu_register *each = qemu_plugin_get_registers()->data;

	while (strcmp(each->name, name))
		each++;
	return each->handle;
}

static uint64_t read_register(void *handle)
{
	static struct glib_array *bytes;

	bytes = bytes ? g_byte_array_set_size(bytes, 0) : g_byte_array_new();
	qemu_plugin_read_register(handle, bytes);
	return *(uint64_t *)bytes->data;
}

/*
 * Where CPUs take turns, QEMU 10 passes the index of the one that translated the code. So they
 * are told apart by the address of Linux's per-CPU data, which is in one of these registers.
 */
static bool on_second_cpu(void)
{
	static void *active_gs, *other_gs;
	static uint64_t first;
	uint64_t per_cpu_data;

	if (!first) {
		active_gs = find_register("gs_base");
		other_gs = find_register("k_gs_base");
	}
	per_cpu_data = read_register(active_gs) | read_register(other_gs);
	first = first ?: per_cpu_data;
	return per_cpu_data != first;
}

/* The guests count instructions, so all of their CPUs run in one thread. */
static void record(uint32_t access, uint64_t address, void *insn, bool locked)
{
	struct qemu_plugin_hwaddr *place;

	if (log->used >= log->room)
		return;
	place = qemu_plugin_get_hwaddr(access, address);
	if (!place || qemu_plugin_hwaddr_is_io(place))
		return;
	log->stores[log->used++] = (struct store) {
		.instruction = (uintptr_t)insn,
		.line = qemu_plugin_hwaddr_phys_addr(place) >> LINE_SHIFT,
		.cpu = on_second_cpu(),
		.locked = locked,
	};
}

static void plain_store(unsigned int cpu, uint32_t access, uint64_t address, void *insn)
{
	(void)cpu;
	record(access, address, insn, false);
}

static void locked_store(unsigned int cpu, uint32_t access, uint64_t address, void *insn)
{
	(void)cpu;
	record(access, address, insn, true);
}

/* An exchange with memory is locked without a prefix. */
static bool is_locked(const struct qemu_plugin_insn *insn)
{
	static const char other_prefixes[] = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3";
	uint8_t code[LONGEST_INSN + 2] = {}, *byte = code;

	qemu_plugin_insn_data(insn, code, LONGEST_INSN);
	byte += strspn((char *)code, other_prefixes);
	if (*byte == LOCK_PREFIX)
		return true;
	byte += (*byte & 0xf0) == 0x40;
	return *byte == 0x86 || *byte == 0x87;
}

static void translate(uint64_t id, struct qemu_plugin_tb *block)
{
	size_t i;

	(void)id;
	for (i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(block, i);

		qemu_plugin_register_vcpu_mem_cb(insn, is_locked(insn) ? locked_store : plain_store,
						 QEMU_READS_REGISTERS, QEMU_WRITES,
						 (void *)qemu_plugin_insn_vaddr(insn));
	}
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	int fd = argc == 1 ? open(strchr(argv[0], '=') + 1, O_RDWR | O_CLOEXEC) : -1;

	(void)info;
	if (fd < 0)
		return -1;
	log = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (log == MAP_FAILED)
		return -1;
	qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
	return 0;
}
