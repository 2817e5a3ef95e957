/* SPDX-License-Identifier: GPL-2.0 */
/*
 * fio's calls for zones and for Flexible Data Placement. It makes them before a job has a queue,
 * and while the queue is busy, so their commands go another way.
 */
#ifndef NGPOLL_FIO_PLACEMENT_H
#define NGPOLL_FIO_PLACEMENT_H

#include <fio.h>

int zones_model(struct thread_data *td, struct fio_file *f, enum zbd_zoned_model *model);
int zones_most_open(struct thread_data *td, struct fio_file *f, unsigned int *count);
int zones_most_active(struct thread_data *td, struct fio_file *f, unsigned int *count);
int zones_report(struct thread_data *td, struct fio_file *f, uint64_t offset,
		 struct zbd_zone *zones, unsigned int count);
int zones_reset(struct thread_data *td, struct fio_file *f, uint64_t offset, uint64_t bytes);
int zones_finish(struct thread_data *td, struct fio_file *f, uint64_t offset, uint64_t bytes);
int placement_handles(struct thread_data *td, struct fio_file *f, struct fio_ruhs_info *handles);

#endif
