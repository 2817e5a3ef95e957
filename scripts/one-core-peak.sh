#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs the peak workload on one core and its SMT sibling, near the drives.
set -euo pipefail

CPU=/sys/devices/system/cpu

usage() {
	cat <<EOF
Usage: $0 [-l] [-r SECONDS] [-e ENGINE] DEV...

Random reads of one block, at depth 128 and in batches of 32, on one core and
its SMT sibling. Settings that it changes are restored when it ends.

  -l          add latency percentiles
  -r SECONDS  run time (10); 0 runs until Ctrl-C
  -e ENGINE   ngbench's engine (uring_cmd for /dev/ngXnY, uring for /dev/nvmeXnY)

Set NGBENCH to use an ngbench that is neither on the PATH nor in build/bin.
EOF
}

fail() {
	echo "one-core-peak: $*" >&2
	exit 2
}

show() {
	printf '%-13s %s\n' "$1:" "${*:2}"
}

# A file's first line, or "unknown".
value_of() {
	local value

	read -r value 2>/dev/null <"$1" || true
	echo "${value:-unknown}"
}

saved_files=()
declare -A saved_values=()

# A list of choices marks the current one with brackets.
setting_of() {
	local value

	value=$(value_of "$1")
	[[ $value =~ \[(.*)\] ]] && value=${BASH_REMATCH[1]}
	echo "$value"
}

# Note files' values, to be restored in this order.
save() {
	local file

	for file in "$@"; do
		[[ -f $file && -w $file && -z ${saved_values[$file]:-} ]] || continue
		saved_files+=("$file")
		saved_values[$file]=$(setting_of "$file")
	done
}

# Set a sysfs file for the length of the run. A file that is missing is no loss.
tune() {
	local file=$1 wanted=$2 old

	old=$(setting_of "$file")
	[[ $old != unknown && $old != "$wanted" ]] || return 0
	save "$file"
	if echo "$wanted" 2>/dev/null >"$file"; then
		show tuned "$file is $wanted for this run (was $old)"
	else
		show hint "$file is $old, and $wanted may be faster; it could not be changed"
	fi
}

# shellcheck disable=SC2317  # A trap calls it.
restore() {
	local file old

	trap '' INT TERM HUP PIPE
	for file in "${saved_files[@]}"; do
		old=${saved_values[$file]}
		[[ $old == unknown || $old == "$(setting_of "$file")" ]] || echo "$old" >"$file" ||
			echo "one-core-peak: could not set $file back to $old" >&2
	done
}

# 0-2,8 becomes 0 1 2 8.
expand_cpus() {
	local range

	for range in ${1//,/ }; do
		seq "${range%-*}" "${range#*-}"
	done
}

# Sets $cpus to one core's usable threads, on NUMA node $1 if it has any.
choose_core() {
	local allowed near cpu siblings

	allowed=$(expand_cpus "$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)" |
		grep -Fx -f <(expand_cpus "$(value_of $CPU/online)"))
	near=$allowed
	if [ -e "/sys/devices/system/node/node$1" ]; then
		near=$(expand_cpus "$(<"/sys/devices/system/node/node$1/cpulist")" |
			grep -Fx "$allowed") || near=$allowed
	fi
	# A core with a sibling, the fastest kind, and the last: the first does the system's own work.
	read -ra cpus < <(for cpu in $near; do
		siblings=$(expand_cpus "$(<"$CPU/cpu$cpu/topology/thread_siblings_list")" |
			grep -Fx "$allowed" | head -n2 | xargs)
		echo "$(wc -w <<<"$siblings") $(value_of "$CPU/cpu$cpu/cpufreq/cpuinfo_max_freq") $siblings"
	done | sort -k1,1n -k2,2n -k3,3n | tail -n1 | cut -d' ' -f3-)
}

apst_of() {
	local identify feature

	if ! command -v nvme >/dev/null || ! identify=$(nvme id-ctrl "$1" 2>/dev/null); then
		echo "unknown (it takes nvme-cli and a kernel driver)"
	elif grep -Eq '^apsta +: 0$' <<<"$identify" ||
		! feature=$(nvme get-feature -f 0x0c -H "$1" 2>/dev/null); then
		echo unsupported
	elif grep -q 'APSTE.*Enabled' <<<"$feature"; then
		echo enabled
	else
		echo disabled
	fi
}

block_size=512
nodes=()

prepare_drive() {
	local -A drive=()
	local facts key value pci queue

	facts=$("$ngbench" --describe "${engine[@]}" -- "$1") || exit
	while IFS='=' read -r key value; do
		drive[$key]=$value
	done <<<"$facts"
	nodes+=("${drive[numa_node]}")
	block_size=$((drive[block_size] > block_size ? drive[block_size] : block_size))

	pci=/sys/bus/pci/devices/${drive[address]}
	show drive "${drive[path]}: ${drive[model]}, serial ${drive[serial]}," \
		"firmware ${drive[firmware]}, ${drive[block_size]}-byte blocks"
	show driver "${drive[driver]}, engine ${drive[engine]}"
	show PCIe "${drive[address]}, $(value_of "$pci/current_link_speed")" \
		"x$(value_of "$pci/current_link_width"), NUMA node ${drive[numa_node]}"
	show IOMMU "$(value_of "$pci/iommu_group/type" | sed 's/unknown/none/')"
	show APST "$(apst_of "${drive[generic_node]}")"

	if [ "${drive[driver]}" = ngpoll ]; then
		show poll_queues "$(value_of "$pci"/ngpoll/*/poll_queues) (SMT siblings share one if it is 1)"
	elif [ "${drive[driver]}" = nvme ]; then
		show poll_queues "$(value_of /sys/module/nvme/parameters/poll_queues)"
	fi

	# With multipath, the queue that does the work belongs to a hidden disk.
	for queue in "$pci"/{nvme,ngpoll}/*/nvme*n*/queue; do
		[ "$(value_of "${queue%/*}/nsid")" = "${drive[nsid]}" ] || continue
		# A change of scheduler resets the others.
		save "$queue"/{scheduler,nr_requests,wbt_lat_usec} "$queue"/iosched/*
		tune "$queue/scheduler" none
		tune "$queue/iostats" 0
		tune "$queue/nomerges" 2
		tune "$queue/wbt_lat_usec" 0
	done
}

show_system() {
	show CPU "$(sed -n '/^model name/ { s/.*: //p; q }' /proc/cpuinfo)"
	show kernel "$(uname -r)"
	show options "$(value_of /proc/cmdline)"
	show mitigations "Spectre v2: $(value_of $CPU/vulnerabilities/spectre_v2)"
	show SMT "$(value_of $CPU/smt/control)"
	show governor "$(value_of "$CPU/cpu${cpus[0]}/cpufreq/scaling_governor")"
	show turbo "boost $(value_of $CPU/cpufreq/boost)," \
		"no_turbo $(value_of $CPU/intel_pstate/no_turbo)"
	show idle "$(value_of $CPU/cpuidle/current_governor)"
	if grep -qw hypervisor /proc/cpuinfo; then
		show note "this is a virtual machine; an emulated drive's figures measure the emulator"
	fi
}

extra=()
engine=()
seconds=10
while getopts 'lr:e:h' option; do
	case $option in
	l) extra+=(-t1) ;;
	r) seconds=$OPTARG ;;
	e) engine=(--engine "$OPTARG") ;;
	h) usage; exit 0 ;;
	*) usage >&2; exit 2 ;;
	esac
done
shift $((OPTIND - 1))
[ $# -gt 0 ] || fail "name a drive, such as /dev/ng64n1. \"ngpoll list\" shows them."

ngbench=${NGBENCH:-$(command -v ngbench || echo "$(dirname "$0")/../build/bin/ngbench")}
command -v "$ngbench" >/dev/null || fail "$ngbench is missing. Build it with: make tools"

trap restore EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP PIPE

for name in "$@"; do
	prepare_drive "$name"
done
# The node that most of the drives are on.
choose_core "$(printf '%s\n' "${nodes[@]}" | sort | uniq -c | sort -rn | awk 'NR == 1 { print $2 }')"
for cpu in "${cpus[@]}"; do
	tune "$CPU/cpu$cpu/cpufreq/scaling_governor" performance
done
show_system

command=(taskset -c "$(IFS=,; echo "${cpus[*]}")" "$ngbench" "${engine[@]}" "-b$block_size" -d128 -s32
	-c32 -p1 -F1 -B1 "-n${#cpus[@]}" "-r$seconds" "${extra[@]}" -- "$@")
show running "${command[*]}"

# Bash runs no trap while it waits for a foreground command, so ngbench goes in the background.
interrupted=
trap 'interrupted=130; kill -INT $! 2>/dev/null || true' INT
trap 'interrupted=143; kill -TERM $! 2>/dev/null || true' TERM HUP
env --default-signal "${command[@]}" &
status=0
wait $! || status=$?
while kill -0 $! 2>/dev/null; do
	wait $! || true
done
exit "${interrupted:-$status}"
