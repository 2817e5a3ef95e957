// SPDX-License-Identifier: GPL-2.0
#include <nvme/types.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../../../module/base/quirk_table.h"
#include "ctrl.h"
#include "engine.h"
#include "sysfs.h"

/* Some drives take only a multiple of 64. */
#define ADMIN_ENTRIES		64
#define ADMIN_TIMEOUT_NS	(60 * NSEC_PER_SEC)
#define SHUTDOWN_TIMEOUT_NS	(60 * NSEC_PER_SEC)
#define POLL_INTERVAL_US	100
/* What one page of PRP entries describes. */
#define MAX_TRANSFER_SHIFT	21
#define SGL_SUPPORT		3

#define CC_ENABLE		NVME_SET(1, CC_EN)
#define CC_SHUTDOWN		NVME_SET(NVME_CC_SHN_NORMAL, CC_SHN)
#define CC_SHUTDOWN_MASK	NVME_SET(NVME_CC_SHN_MASK, CC_SHN)
#define CC_ENTRY_SIZES		(NVME_SET(6, CC_IOSQES) | NVME_SET(4, CC_IOCQES))
#define CAP_HAS_CRTO		(1ULL << 59)
#define MEDIUM_PRIORITY		(2ULL << 33)
#define CSTS_READY		NVME_SET(1, CSTS_RDY)
#define QUEUE_IS_CONTIGUOUS	(1ULL << 32)

struct admin_memory {
	struct hw_sqe sq[ADMIN_ENTRIES] __aligned(HW_PAGE_SIZE);
	struct hw_cqe cq[ADMIN_ENTRIES] __aligned(HW_PAGE_SIZE);
	uint64_t prp_list[HW_PAGE_SIZE / sizeof(uint64_t)] __aligned(HW_PAGE_SIZE);
};

#define admin_iova_of(ctrl, member) ((ctrl)->admin_iova + offsetof(struct admin_memory, member))

static size_t admin_bytes(void)
{
	return roundup(sizeof(struct admin_memory), getpagesize());
}

static unsigned int doorbell_offset(const struct vfio_ctrl *ctrl, unsigned int id, bool completion)
{
	return HW_DOORBELLS + ((2 * id + completion) << (2 + NVME_CAP_DSTRD(ctrl->cap)));
}

uint32_t *ngpoll_vfio_doorbell(const struct vfio_ctrl *ctrl, unsigned int id, bool completion)
{
	return (uint32_t *)(ctrl->doorbells + doorbell_offset(ctrl, id, completion));
}

/* Write CC, and wait for CSTS to follow. */
static bool configure(struct vfio_ctrl *ctrl, uint32_t cc, uint32_t mask, uint32_t value,
		      uint64_t timeout_ns)
{
	uint64_t deadline;

	ctrl->cc = cc;
	ngpoll_vfio_write(&ctrl->dev, NVME_REG_CC, cc);
	if (!(cc & CC_ENABLE) && ngpoll_has_quirk(ctrl, SLOW_DISABLE))
		usleep(NGPOLL_SLOW_DISABLE_MS * 1000);
	for (deadline = now_ns() + timeout_ns;;) {
		bool late = now_ns() > deadline;
		uint32_t csts = ngpoll_vfio_read(&ctrl->dev, NVME_REG_CSTS);

		if (csts != ~0U && (csts & mask) == value)
			return true;
		if (csts == ~0U || late)
			return false;
		usleep(POLL_INTERVAL_US);
	}
}

static bool set_enabled(struct vfio_ctrl *ctrl, bool on)
{
	uint32_t cc = (ctrl->cc & ~(CC_ENABLE | CC_SHUTDOWN_MASK)) | (on ? CC_ENABLE : 0);
	uint32_t crto = ctrl->cap & CAP_HAS_CRTO ? ngpoll_vfio_read(&ctrl->dev, NVME_REG_CRTO) : 0;
	uint64_t half_seconds = MAX(NVME_CAP_TO(ctrl->cap), (uint16_t)crto) + 1;

	return configure(ctrl, cc, CSTS_READY, on ? CSTS_READY : 0,
			 half_seconds * NSEC_PER_SEC / 2);
}

/* For a controller that has been enabled. */
static int own_failure(const struct vfio_ctrl *ctrl)
{
	uint32_t csts = ngpoll_vfio_read(&ctrl->dev, NVME_REG_CSTS);

	if (csts != ~0U && NVME_CSTS_CFS(csts))
		return -EIO;
	return csts != ~0U && csts & CSTS_READY ? 0 : -ENODEV;
}

/* Have the drive write its cache back, if it is in a state to. */
static void shut_down(struct vfio_ctrl *ctrl)
{
	if (ctrl->cc & CC_ENABLE && !own_failure(ctrl))
		configure(ctrl, ctrl->cc | CC_SHUTDOWN, NVME_SET(NVME_CSTS_SHST_MASK, CSTS_SHST),
			  NVME_SET(NVME_CSTS_SHST_CMPLT, CSTS_SHST), SHUTDOWN_TIMEOUT_NS);
}

static void kill_locked(struct vfio_ctrl *ctrl, int cause)
{
	if (ctrl->death)
		return;
	shut_down(ctrl);
	set_enabled(ctrl, false);
	ngpoll_vfio_set_master(&ctrl->dev, false);
	/* The read's completion cannot pass the writes that the device posted earlier. */
	ngpoll_vfio_read(&ctrl->dev, NVME_REG_CSTS);
	__atomic_store_n(&ctrl->death, cause, __ATOMIC_RELEASE);
}

int ngpoll_vfio_check(struct vfio_ctrl *ctrl, int complaint)
{
	int cause = own_failure(ctrl) ?: complaint;

	if (cause) {
		pthread_mutex_lock(&ctrl->lock);
		kill_locked(ctrl, cause);
		pthread_mutex_unlock(&ctrl->lock);
	}
	return __atomic_load_n(&ctrl->death, __ATOMIC_ACQUIRE);
}

/* One command at a time. Returns 0, an NVMe status or a negative errno. */
static int run_admin_within(struct vfio_ctrl *ctrl, struct hw_sqe sqe, uint64_t *result,
			    uint64_t timeout_ns)
{
	unsigned int index = ctrl->admin_sent % ADMIN_ENTRIES, next = (index + 1) % ADMIN_ENTRIES;
	uint32_t tag, phase = ctrl->admin_sent / ADMIN_ENTRIES % 2 ? 0 : HW_PHASE;
	const struct hw_cqe *cqe = &ctrl->admin->cq[index];
	uint64_t deadline = now_ns() + timeout_ns;

	if (ctrl->death)
		return ctrl->death;
	ctrl->admin_sent++;
	sqe.head |= hw_head(0, index, 0);
	hw_write_sqe(&ctrl->admin->sq[index], sqe);
	hw_before_doorbell();
	ngpoll_vfio_write(&ctrl->dev, doorbell_offset(ctrl, 0, false), next);

	while (((tag = hw_read_tag(cqe)) & HW_PHASE) != phase) {
		int cause = own_failure(ctrl) ?: now_ns() > deadline ? -ETIMEDOUT : 0;

		if (cause) {
			kill_locked(ctrl, cause);
			return cause;
		}
		usleep(POLL_INTERVAL_US);
	}
	if ((uint16_t)tag != index) {
		kill_locked(ctrl, -EPROTO);
		return -EPROTO;
	}
	/* The result and the data are valid only once the phase says so. */
	hw_after_phase();
	if (result)
		*result = le64toh(cqe->result);
	ngpoll_vfio_write(&ctrl->dev, doorbell_offset(ctrl, 0, true), next);
	return HW_STATUS(tag);
}

static int run_admin(struct vfio_ctrl *ctrl, struct hw_sqe sqe, uint64_t *result)
{
	return run_admin_within(ctrl, sqe, result, ADMIN_TIMEOUT_NS);
}

static int fail_admin(const struct vfio_ctrl *ctrl, const char *name, int status,
		      struct ngpoll_error *error)
{
	char text[128];

	return ngpoll_fail(error, status < 0 ? -status : EIO, "%s: %s failed with %s.",
			   ctrl->address, name, ngpoll_status_text(status, text, sizeof(text)));
}

/* They would take the queues from under the engine, or hand the drive memory that then goes. */
static bool is_engines_command(const struct ngpoll_cmd *cmd)
{
	switch (cmd->opcode) {
	case nvme_admin_create_sq:
	case nvme_admin_create_cq:
	case nvme_admin_delete_sq:
	case nvme_admin_delete_cq:
	case nvme_admin_dbbuf:
	case nvme_admin_async_event:
		return true;
	case nvme_admin_set_features:
		return (uint8_t)cmd->cdw10 == NVME_FEAT_FID_NUM_QUEUES ||
		       (uint8_t)cmd->cdw10 == NVME_FEAT_FID_HOST_MEM_BUF;
	default:
		return false;
	}
}

static int run_users_admin(struct vfio_ctrl *ctrl, const struct ngpoll_cmd *cmd, void *copy,
			   size_t bytes, uint64_t *result)
{
	size_t page, pages = howmany(cmd->data_bytes, HW_PAGE_SIZE);
	struct hw_sqe sqe = hw_sqe_of(cmd, cmd->nsid);
	uint64_t iova = ctrl->copy_iova;
	int status;

	/* A queue would go on using the old block size. */
	if (cmd->opcode == nvme_admin_format_nvm &&
	    memchr(ctrl->queue_used, true, sizeof(ctrl->queue_used)))
		return -EBUSY;
	status = ngpoll_vfio_map(&ctrl->dev, copy, bytes, iova, NULL);
	if (status)
		return status;
	sqe.prp1 = iova;
	if (pages > 1)
		sqe.prp2 = pages > 2 ? admin_iova_of(ctrl, prp_list) : iova + HW_PAGE_SIZE;
	for (page = 1; page < pages; page++)
		ctrl->admin->prp_list[page - 1] = htole64(iova + page * HW_PAGE_SIZE);
	status = run_admin_within(ctrl, sqe, result, cmd->timeout_ms ?
				  cmd->timeout_ms * (NSEC_PER_SEC / 1000) : ADMIN_TIMEOUT_NS);
	ngpoll_vfio_unmap(&ctrl->dev, iova, bytes);
	ctrl->formatted |= cmd->opcode == nvme_admin_format_nvm && !status;
	return status;
}

/* The drive works on a copy in whole pages, which is mapped for this command alone. */
int ngpoll_vfio_admin(struct ngpoll_ns *ns, const struct ngpoll_cmd *cmd, uint64_t *result)
{
	size_t bytes = roundup(MAX(cmd->data_bytes, 1), getpagesize());
	int status;
	void *copy;

	if (is_engines_command(cmd))
		return -EACCES;
	copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (copy == MAP_FAILED)
		return -errno;
	if (cmd->data_bytes)
		memcpy(copy, cmd->data, cmd->data_bytes);
	pthread_mutex_lock(&ns->vfio->lock);
	status = run_users_admin(ns->vfio, cmd, copy, bytes, result);
	pthread_mutex_unlock(&ns->vfio->lock);
	if (cmd->data_bytes && (cmd->opcode & 3) != 1)
		memcpy(cmd->data, copy, cmd->data_bytes);
	munmap(copy, bytes);
	return status;
}

static int delete_ring(struct vfio_ctrl *ctrl, uint8_t opcode, unsigned int id)
{
	return run_admin(ctrl, (struct hw_sqe) { .head = opcode, .cdw10_11 = id }, NULL);
}

static int create_rings(struct vfio_ctrl *ctrl, uint64_t id, const struct vfio_rings *rings)
{
	int status = run_admin(ctrl, (struct hw_sqe) {
		.head = nvme_admin_create_cq,
		.prp1 = rings->cq_iova,
		.cdw10_11 = id | (rings->cq_entries - 1) << 16 | QUEUE_IS_CONTIGUOUS,
	}, NULL);

	if (status)
		return status;
	status = run_admin(ctrl, (struct hw_sqe) {
		.head = nvme_admin_create_sq,
		.prp1 = rings->sq_iova,
		.cdw10_11 = id | (rings->sq_entries - 1) << 16 | QUEUE_IS_CONTIGUOUS | id << 48 |
			    (ngpoll_has_quirk(ctrl, MEDIUM_PRIORITY) ? MEDIUM_PRIORITY : 0),
	}, NULL);
	if (status)
		delete_ring(ctrl, nvme_admin_delete_cq, id);
	return status;
}

static int create_queue_locked(struct vfio_ctrl *ctrl, const struct vfio_rings *rings,
			       struct ngpoll_error *error)
{
	unsigned int id = 1;
	int status;

	if (ctrl->formatted)
		return ngpoll_fail(error, ESTALE, "%s has been formatted. Open it again.",
				   ctrl->address);
	while (id <= ctrl->nr_queues && ctrl->queue_used[id])
		id++;
	if (id > ctrl->nr_queues)
		return ngpoll_fail(error, EBUSY,
				   "all %u I/O queues of %s are taken. Use fewer threads on it.",
				   ctrl->nr_queues, ctrl->address);
	status = create_rings(ctrl, id, rings);
	if (status)
		return fail_admin(ctrl, "creating a queue", status, error);
	ctrl->queue_used[id] = true;
	return id;
}

int ngpoll_vfio_create_queue(struct vfio_ctrl *ctrl, const struct vfio_rings *rings,
			     struct ngpoll_error *error)
{
	int ret;

	pthread_mutex_lock(&ctrl->lock);
	ret = create_queue_locked(ctrl, rings, error);
	pthread_mutex_unlock(&ctrl->lock);
	return ret;
}

void ngpoll_vfio_delete_queue(struct vfio_ctrl *ctrl, unsigned int id)
{
	pthread_mutex_lock(&ctrl->lock);
	if (!delete_ring(ctrl, nvme_admin_delete_sq, id) &&
	    !delete_ring(ctrl, nvme_admin_delete_cq, id))
		ctrl->queue_used[id] = false;
	pthread_mutex_unlock(&ctrl->lock);
}

static void write_address(struct vfio_ctrl *ctrl, unsigned int reg, uint64_t iova)
{
	ngpoll_vfio_write(&ctrl->dev, reg, iova);
	ngpoll_vfio_write(&ctrl->dev, reg + 4, iova >> 32);
}

static void read_capabilities(struct vfio_ctrl *ctrl)
{
	ctrl->cap = ngpoll_vfio_read(&ctrl->dev, NVME_REG_CAP) |
		    (uint64_t)ngpoll_vfio_read(&ctrl->dev, NVME_REG_CAP + 4) << 32;
	if (ngpoll_has_quirk(ctrl, ZERO_MQES) && !NVME_CAP_MQES(ctrl->cap))
		ctrl->cap |= NGPOLL_ASSUMED_MQES;
	if (ngpoll_has_quirk(ctrl, DEPTH_ONE))
		ctrl->cap = (ctrl->cap & ~(uint64_t)NVME_CAP_MQES_MASK) | 1;
}

static int enable(struct vfio_ctrl *ctrl, struct ngpoll_error *error)
{
	struct vfio_device *dev = &ctrl->dev;
	void *admin = mmap(NULL, admin_bytes(), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int ret;

	if (admin == MAP_FAILED)
		return ngpoll_fail_memory(error);
	ctrl->admin = admin;
	ctrl->admin_iova = ngpoll_vfio_reserve(dev, admin_bytes());
	ctrl->copy_iova = ngpoll_vfio_reserve(dev, 1U << MAX_TRANSFER_SHIFT);
	ret = ngpoll_vfio_map(dev, admin, admin_bytes(), ctrl->admin_iova, error);
	if (ret)
		return ret;

	read_capabilities(ctrl);
	ctrl->cc = ngpoll_vfio_read(dev, NVME_REG_CC);
	if (!set_enabled(ctrl, false) || !ngpoll_vfio_set_master(dev, true))
		return ngpoll_fail(error, ENODEV, "%s does not answer, or does not stop. Reset it.",
				   ctrl->address);
	if (NVME_CAP_MPSMIN(ctrl->cap))
		return ngpoll_fail(error, EOPNOTSUPP, "%s does not take 4 KiB pages.",
				   ctrl->address);

	ngpoll_vfio_write(dev, NVME_REG_AQA, (ADMIN_ENTRIES - 1) << 16 | (ADMIN_ENTRIES - 1));
	write_address(ctrl, NVME_REG_ASQ, admin_iova_of(ctrl, sq));
	write_address(ctrl, NVME_REG_ACQ, admin_iova_of(ctrl, cq));
	ctrl->cc = CC_ENTRY_SIZES;
	if (NVME_CAP_CSS(ctrl->cap) & NVME_CAP_CSS_CSI)
		ctrl->cc |= NVME_SET(NVME_CC_CSS_CSI, CC_CSS);
	/* The time that it may take to start can depend on this. */
	ngpoll_vfio_write(dev, NVME_REG_CC, ctrl->cc);
	read_capabilities(ctrl);
	if (!set_enabled(ctrl, true))
		return ngpoll_fail(error, ENODEV, "%s does not become ready. Reset it.",
				   ctrl->address);
	return 0;
}

static int map_doorbells(struct vfio_ctrl *ctrl, struct ngpoll_error *error)
{
	uint64_t wanted = VFIO_MAX_QUEUES - 1;
	uint64_t granted;
	void *bar;
	int status = run_admin(ctrl, (struct hw_sqe) {
		.head = nvme_admin_set_features,
		.cdw10_11 = NVME_FEAT_FID_NUM_QUEUES | wanted << 32 | wanted << 48,
	}, &granted);

	if (status)
		return fail_admin(ctrl, "asking for queues", status, error);
	ctrl->nr_queues = MIN(wanted, MIN(granted & 0xffff, granted >> 16 & 0xffff)) + 1;
	while (ctrl->nr_queues &&
	       doorbell_offset(ctrl, ctrl->nr_queues + 1, false) > ctrl->dev.bar_size)
		ctrl->nr_queues--;

	ctrl->doorbell_bytes = doorbell_offset(ctrl, ctrl->nr_queues + 1, false);
	bar = mmap(NULL, ctrl->doorbell_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ctrl->dev.fd,
		   ctrl->dev.bar_offset);
	if (bar == MAP_FAILED)
		return ngpoll_fail(error, errno, "%s: cannot map the doorbells: %s.", ctrl->address,
				   strerror(errno));
	ctrl->doorbells = bar;
	return 0;
}

static int describe_controller(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	struct nvme_id_ctrl id = {};
	int status = ngpoll_identify(ns, NVME_IDENTIFY_CNS_CTRL, 0, 0, &id);

	if (status)
		return fail_admin(ns->vfio, "Identify", status, error);
	ngpoll_copy_text(ns->model, sizeof(ns->model), id.mn, sizeof(id.mn));
	ngpoll_copy_text(ns->serial, sizeof(ns->serial), id.sn, sizeof(id.sn));
	ngpoll_copy_text(ns->firmware, sizeof(ns->firmware), id.fr, sizeof(id.fr));
	ns->info.max_transfer = 1U << MIN(id.mdts ? id.mdts + 12 : INT_MAX, MAX_TRANSFER_SHIFT);
	ns->info.capabilities = NGPOLL_CAN_DEDICATE;
	ns->vfio->has_sgl = le32toh(id.sgls) & SGL_SUPPORT && !ngpoll_has_quirk(ns->vfio, NO_SGL);
	return 0;
}

static int describe_namespace(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	const struct vfio_ctrl *ctrl = ns->vfio;
	bool has_sets = NVME_CAP_CSS(ctrl->cap) & NVME_CAP_CSS_CSI &&
			!ngpoll_has_quirk(ctrl, NO_DESCRIPTORS) &&
			!ngpoll_has_quirk(ctrl, OLD_IDENTIFY);
	const char *address = ctrl->address;
	struct nvme_ns_list active = {};

	/* A controller too old to list its namespaces numbers them from 1. */
	if (!ns->info.nsid && !ngpoll_has_quirk(ctrl, OLD_IDENTIFY) &&
	    !ngpoll_identify(ns, NVME_IDENTIFY_CNS_NS_ACTIVE_LIST, 0, 0, &active)) {
		if (active.ns[1])
			return ngpoll_fail(error, ENOTUNIQ,
					   "%s has several namespaces. Name one, as in %s/%u.",
					   address, address, le32toh(active.ns[0]));
		ns->info.nsid = le32toh(active.ns[0]);
	}
	ns->info.nsid = ns->info.nsid ?: 1;
	/* With one command set there is nothing to ask, and an old drive would not know how. */
	return ngpoll_read_geometry(ns, has_sets ? -1 : NGPOLL_SET_NVM, error);
}

int ngpoll_vfio_ctrl_open(struct ngpoll_ns *ns, struct ngpoll_error *error)
{
	const struct ngpoll_location *where = &ns->where;
	const char *address = ns->info.address;
	struct vfio_ctrl *ctrl;
	unsigned long quirks;

	if (!*address)
		return ngpoll_fail(error, ENXIO,
				   "the vfio engine needs a PCI drive, and %s is not one.",
				   where->block_node);
	if (strcmp(where->driver, "vfio-pci"))
		return ngpoll_fail(error, ENXIO,
				   "the vfio engine needs %s on vfio-pci, but it is bound to %s. Move it: ngpoll bind --driver vfio-pci %s",
				   address, *where->driver ? where->driver : "no driver", address);
	quirks = ngpoll_listed_quirks(ngpoll_sysfs_number(where->pci_dir, "vendor", 0) << 16 |
				      ngpoll_sysfs_number(where->pci_dir, "device", 0));
	if (quirks & 1UL << NGPOLL_QUIRK_UNSUPPORTED)
		return ngpoll_fail(error, EOPNOTSUPP,
				   "the queues of %s are not standard NVMe. Use the in-tree driver.",
				   address);
	ctrl = calloc(1, sizeof(*ctrl));
	if (!ctrl)
		return ngpoll_fail_memory(error);
	pthread_mutex_init(&ctrl->lock, NULL);
	ctrl->address = address;
	ctrl->quirks = quirks;
	ns->info.path = address;
	ns->vfio = ctrl;

	return ngpoll_vfio_open(&ctrl->dev, where->pci_dir, error) ?: enable(ctrl, error) ?:
	       map_doorbells(ctrl, error) ?: describe_controller(ns, error) ?:
	       describe_namespace(ns, error);
}

void ngpoll_vfio_ctrl_close(struct ngpoll_ns *ns)
{
	struct vfio_ctrl *ctrl = ns->vfio;

	if (!ctrl)
		return;
	/* VFIO is about to reset it. */
	shut_down(ctrl);
	if (ctrl->doorbells)
		munmap(ctrl->doorbells, ctrl->doorbell_bytes);
	ngpoll_vfio_close(&ctrl->dev);
	if (ctrl->admin)
		munmap(ctrl->admin, admin_bytes());
	pthread_mutex_destroy(&ctrl->lock);
	free(ctrl);
}
