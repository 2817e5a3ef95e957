/* SPDX-License-Identifier: GPL-2.0 */
/* The calls that stores.c needs of version 4 of QEMU's plugin interface. Debian has no header. */
#ifndef NGVM_QEMU_H
#define NGVM_QEMU_H

#define QEMU_READS_REGISTERS	1
#define QEMU_WRITES		2

struct qemu_plugin_tb;
struct qemu_plugin_insn;
struct qemu_plugin_hwaddr;

struct qemu_register {
	void *handle;
	const char *name, *feature;
};

/* GLib's arrays, which QEMU is linked with. */
struct glib_array {
	void *data;
	unsigned int length;
};

typedef void (*on_block_fn)(uint64_t id, struct qemu_plugin_tb *block);
typedef void (*on_access_fn)(unsigned int cpu, uint32_t access, uint64_t address, void *data);

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, on_block_fn callback);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_plugin_insn *insn, on_access_fn callback,
				      int registers, int accesses, void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *block);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *block, size_t index);
size_t qemu_plugin_insn_data(const struct qemu_plugin_insn *insn, void *code, size_t size);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *insn);
struct qemu_plugin_hwaddr *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
bool qemu_plugin_hwaddr_is_io(const struct qemu_plugin_hwaddr *place);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct qemu_plugin_hwaddr *place);
struct glib_array *qemu_plugin_get_registers(void);
int qemu_plugin_read_register(void *handle, struct glib_array *bytes);
struct glib_array *g_byte_array_new(void);
struct glib_array *g_byte_array_set_size(struct glib_array *bytes, unsigned int length);

#endif
