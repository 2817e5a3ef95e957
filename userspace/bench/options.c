// SPDX-License-Identifier: GPL-2.0
/* The command line. The short flags are t/io_uring's. */
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "private.h"

#define MAX_THREADS	4096
#define MAX_MS		(INT_MAX * 1000ULL)

static const char usage[] =
"Usage: ngbench [OPTION...] DRIVE...\n"
"A DRIVE is a node, a name such as nvme0, a PCI address, a serial number or a file.\n"
"\n"
"  -d N       depth for each thread (128)     -n N     threads (1)\n"
"  -s N       submission batch (32)           -c N     completion batch (32)\n"
"  -b SIZE    I/O size (4096)                 -r TIME  run time; 0 is no limit (0)\n"
"  -p 0|1     polled (1)                      -R 0|1   random offsets (1)\n"
"  -B 0|1     registered buffers (1)          -F 0|1   registered files (1)\n"
"  -X 0|1     registered ring (1)             -O 0|1   O_DIRECT on block nodes (1)\n"
"  -t 0|1     latency percentiles (0)         -P 0|1   run on the drive's NUMA node (0)\n"
"  -T HZ      accepted; latencies are always in units of time\n"
"  --iodepth N, --bs SIZE, --runtime TIME    fio's names for -d, -b and -r\n"
"  -u 1, -u 0, -a 1, -S 1, -N 1    --engine uring_cmd, uring, libaio, psync, nop\n"
"\n"
"  --engine NAME      batch, uring_cmd, uring, libaio, psync, vfio or nop (by the drive)\n"
"  --dedicated        lease a hardware queue for each thread and drive\n"
"  --rw MODE          read, write, rw, randread, randwrite or randrw (randread)\n"
"  --rwmixread N      the percentage of reads in rw and randrw (50)\n"
"  --destroy-data     allow writes\n"
"  --verify           with writes, read back and check all that was written;\n"
"                     without, check the data of an earlier --verify run\n"
"  --seed N           for offsets and data (random)\n"
"  --ramp TIME        run for so long first, without counting (0)\n"
"  --latency-detail   at depth 1: -t1, the time to submit, and 15 ms means in the JSON\n"
"  --ios N            stop each thread after N I/Os\n"
"  --offset SIZE      where on each drive to start, also in percent (0)\n"
"  --size SIZE        how much of each drive to use, also in percent (all)\n"
"  --past-end         let --size run off the drive, to see how that fails\n"
"  --sqpoll           submit through a kernel thread\n"
"  --no-defer-taskrun create rings without DEFER_TASKRUN\n"
"  --huge-pages       take the buffers from 2 MiB pages, as vfio always does\n"
"  --pool             allocate the buffers as a program would, and register them in a pool\n"
"  --json FILE        write the results in fio's shape; - is standard output\n"
"  --describe         print each drive's facts as key=value lines, and exit\n"
"  --version          print the version, and exit\n"
"\n"
"The exit status is 1 after a failed I/O or a mismatch, and 2 for a refused set-up.\n";

enum {
	OPT_ENGINE = UCHAR_MAX + 1, OPT_RW, OPT_RWMIXREAD, OPT_DESTROY_DATA, OPT_VERIFY, OPT_SEED,
	OPT_IOS, OPT_OFFSET, OPT_SIZE, OPT_PAST_END, OPT_SQPOLL, OPT_NO_DEFER_TASKRUN,
	OPT_HUGE_PAGES, OPT_JSON, OPT_DESCRIBE, OPT_DEDICATED, OPT_RAMP, OPT_LATENCY_DETAIL,
	OPT_POOL, OPT_VERSION,
};

static const struct option long_options[] = {
	{ "engine", required_argument, NULL, OPT_ENGINE },
	{ "dedicated", no_argument, NULL, OPT_DEDICATED },
	{ "rw", required_argument, NULL, OPT_RW },
	{ "rwmixread", required_argument, NULL, OPT_RWMIXREAD },
	{ "destroy-data", no_argument, NULL, OPT_DESTROY_DATA },
	{ "verify", no_argument, NULL, OPT_VERIFY },
	{ "seed", required_argument, NULL, OPT_SEED },
	{ "ramp", required_argument, NULL, OPT_RAMP },
	{ "latency-detail", no_argument, NULL, OPT_LATENCY_DETAIL },
	{ "ios", required_argument, NULL, OPT_IOS },
	{ "offset", required_argument, NULL, OPT_OFFSET },
	{ "size", required_argument, NULL, OPT_SIZE },
	{ "past-end", no_argument, NULL, OPT_PAST_END },
	{ "sqpoll", no_argument, NULL, OPT_SQPOLL },
	{ "no-defer-taskrun", no_argument, NULL, OPT_NO_DEFER_TASKRUN },
	{ "huge-pages", no_argument, NULL, OPT_HUGE_PAGES },
	{ "pool", no_argument, NULL, OPT_POOL },
	{ "json", required_argument, NULL, OPT_JSON },
	{ "describe", no_argument, NULL, OPT_DESCRIBE },
	{ "iodepth", required_argument, NULL, 'd' },
	{ "bs", required_argument, NULL, 'b' },
	{ "runtime", required_argument, NULL, 'r' },
	{ "version", no_argument, NULL, OPT_VERSION },
	{ "help", no_argument, NULL, 'h' },
	{}
};

/* Flags whose meaning depends on other flags, whatever their order. */
struct undecided {
	const char *rw;
	int read_percent;	/* -1 if not given */
	int random;		/* likewise */
	bool no_passthrough;
};

static uint64_t number(const char *name, enum ngpoll_value_kind kind, uint64_t min, uint64_t max)
{
	struct ngpoll_error error;
	uint64_t value;

	if (ngpoll_parse_value(kind, optarg, min, max, &value, &error))
		refuse("%s: %s.", name, error.text);
	return value;
}

static bool flag(const char *name)
{
	return number(name, NGPOLL_VALUE_SWITCH, 0, 1);
}

static struct extent extent(const char *name, uint64_t min)
{
	if (strchr(optarg, '%'))
		return (struct extent) { number(name, NGPOLL_VALUE_PERCENT, min, 100), true };
	return (struct extent) { number(name, NGPOLL_VALUE_SIZE, min, INT64_MAX), false };
}

static void choose_engine(struct options *o, int engine)
{
	if (engine < 0)
		refuse("there is no engine \"%s\". Use batch, uring_cmd, uring, libaio, psync, vfio or nop.",
		       optarg);
	if (o->engine && o->engine != (enum ngpoll_engine)engine)
		refuse("the options ask for both the %s and the %s engine. Choose one.",
		       ngpoll_engine_name(o->engine), ngpoll_engine_name(engine));
	o->engine = engine;
}

static void engine_flag(struct options *o, const char *name, enum ngpoll_engine engine)
{
	if (flag(name))
		choose_engine(o, engine);
}

static void short_option(struct options *o, struct undecided *later, int letter,
			 const char *long_name)
{
	char name[32] = { '-', letter };

	if (long_name)
		snprintf(name, sizeof(name), "--%s", long_name);
	switch (letter) {
	case 'd':
		o->depth = number(name, NGPOLL_VALUE_COUNT, 1, NGPOLL_MAX_DEPTH);
		break;
	case 's':
		o->submit_batch = number(name, NGPOLL_VALUE_COUNT, 0, UINT_MAX) ?: 1;
		break;
	case 'c':
		o->complete_batch = number(name, NGPOLL_VALUE_COUNT, 0, UINT_MAX) ?: 1;
		break;
	case 'b':
		o->io_bytes = number(name, NGPOLL_VALUE_SIZE, 1, NGPOLL_MAX_BUFFER_BYTES);
		break;
	case 'n':
		o->threads = number(name, NGPOLL_VALUE_COUNT, 1, MAX_THREADS);
		break;
	case 'r':
		o->run_ms = number(name, NGPOLL_VALUE_TIME, 0, MAX_MS);
		break;
	case 'T':
		number(name, NGPOLL_VALUE_COUNT, 0, UINT64_MAX);
		break;
	case 'p':
		o->polled = flag(name);
		o->polled_given = true;
		break;
	case 'B':
		o->fixed_buffers = flag(name);
		break;
	case 'F':
		o->register_files = flag(name);
		break;
	case 'X':
		o->register_ring = flag(name);
		break;
	case 'O':
		o->direct = flag(name);
		break;
	case 't':
		o->latency = flag(name);
		break;
	case 'P':
		o->numa = flag(name);
		break;
	case 'R':
		later->random = flag(name);
		break;
	case 'u':
		later->no_passthrough = !flag(name);
		engine_flag(o, name, NGPOLL_ENGINE_URING_CMD);
		break;
	case 'a':
		engine_flag(o, name, NGPOLL_ENGINE_LIBAIO);
		break;
	case 'S':
		engine_flag(o, name, NGPOLL_ENGINE_PSYNC);
		break;
	case 'N':
		engine_flag(o, name, NGPOLL_ENGINE_NOP);
		break;
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	default:
		refuse("see ngbench --help.");
	}
}

static void long_option(struct options *o, struct undecided *later, int id, const char *typed)
{
	switch (id) {
	case OPT_ENGINE:
		choose_engine(o, ngpoll_engine_by_name(optarg));
		break;
	case OPT_DEDICATED:
		o->dedicated = true;
		break;
	case OPT_RW:
		later->rw = optarg;
		break;
	case OPT_RWMIXREAD:
		later->read_percent = number("--rwmixread", NGPOLL_VALUE_PERCENT, 0, 100);
		break;
	case OPT_DESTROY_DATA:
		/* getopt takes any unique prefix, which is too little consent for this one. */
		if (strcmp(typed, "--destroy-data"))
			refuse("write --destroy-data in full.");
		o->destroy_data = true;
		break;
	case OPT_VERIFY:
		o->verify = true;
		break;
	case OPT_SEED:
		o->seed = number("--seed", NGPOLL_VALUE_COUNT, 0, UINT64_MAX);
		o->seed_given = true;
		break;
	case OPT_RAMP:
		o->ramp_ms = number("--ramp", NGPOLL_VALUE_TIME, 0, MAX_MS);
		break;
	case OPT_LATENCY_DETAIL:
		o->latency_detail = true;
		break;
	case OPT_IOS:
		o->ios = number("--ios", NGPOLL_VALUE_COUNT, 1, INT64_MAX);
		break;
	case OPT_OFFSET:
		o->offset = extent("--offset", 0);
		break;
	case OPT_SIZE:
		o->size = extent("--size", 1);
		break;
	case OPT_PAST_END:
		o->past_end = true;
		break;
	case OPT_SQPOLL:
		o->sqpoll = true;
		o->defer_taskrun = false;
		break;
	case OPT_NO_DEFER_TASKRUN:
		o->defer_taskrun = false;
		break;
	case OPT_POOL:
		o->pool = true;
		break;
	case OPT_HUGE_PAGES:
		o->huge_pages = true;
		break;
	case OPT_JSON:
		o->json_path = optarg;
		break;
	case OPT_DESCRIBE:
		o->describe = true;
		break;
	case OPT_VERSION:
		printf("ngbench %s\n", ngpoll_version());
		exit(EXIT_SUCCESS);
	}
}

static void decide_workload(struct options *o, const struct undecided *later)
{
	const char *rw = later->rw ?: later->random ? "randread" : "read";
	const char *mode = rw;
	bool mixed;

	o->random = !strncasecmp(rw, "rand", strlen("rand"));
	if (o->random)
		mode += strlen("rand");
	if (later->random >= 0 && later->random != o->random)
		refuse("-R%d contradicts --rw %s. Leave -R out.", later->random, rw);

	mixed = !strcasecmp(mode, "rw") || !strcasecmp(mode, "readwrite");
	if (mixed)
		o->read_percent = later->read_percent >= 0 ? later->read_percent : 50;
	else if (!strcasecmp(mode, "read"))
		o->read_percent = 100;
	else if (strcasecmp(mode, "write"))
		refuse("--rw takes read, write, rw, randread, randwrite or randrw, not \"%s\".",
		       rw);
	if (!mixed && later->read_percent >= 0)
		refuse("--rwmixread needs a mix. Add --rw randrw or --rw rw.");
	if (writes(o) && !o->destroy_data)
		refuse("--rw %s overwrites the drive. Add --destroy-data if that is what you want.",
		       rw);
}

void parse_options(struct options *o, int argc, char **argv)
{
	struct undecided later = { .read_percent = -1, .random = -1 };
	static const char * const no_drive[] = { "" };
	int id, index = -1;

	*o = (struct options) {
		.depth = 128, .submit_batch = 32, .complete_batch = 32, .threads = 1,
		.io_bytes = 4096, .polled = true, .fixed_buffers = true, .register_files = true,
		.register_ring = true, .direct = true, .defer_taskrun = true,
		.seed = arc4random(), .nonce = arc4random(),
	};
	while ((id = getopt_long(argc, argv, "d:s:c:b:n:r:T:p:B:F:X:O:t:P:R:u:a:S:N:h",
				 long_options, &index)) != -1) {
		if (id > UCHAR_MAX)
			long_option(o, &later, id, argv[optind - 1]);
		else
			short_option(o, &later, id, index < 0 ? NULL : long_options[index].name);
		index = -1;
	}
	decide_workload(o, &later);
	if (later.no_passthrough && !o->engine)
		o->engine = NGPOLL_ENGINE_URING;

	o->drives = (const char * const *)argv + optind;
	o->nr_drives = argc - optind;
	if (o->engine == NGPOLL_ENGINE_NOP) {
		if (o->verify)
			refuse("no-ops move no data, so there is nothing to --verify.");
		o->drives = no_drive;
		o->nr_drives = 1;
	}
	if (!o->nr_drives)
		refuse("name a drive, such as /dev/ng64n1. \"ngpoll list\" shows them; see also --help.");
	o->latency |= o->latency_detail;
	if (o->latency_detail && (o->depth != 1 || !o->random || o->verify ||
				  o->read_percent % 100 || o->nr_drives > o->threads))
		refuse("--latency-detail needs -d1, random reads or random writes, no --verify and a thread for each drive.");
	if (o->past_end && (!o->size.value || writes(o)))
		refuse("--past-end is for reads, and needs --size.");
}
