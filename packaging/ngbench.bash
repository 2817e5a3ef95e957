# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
_ngbench() {
	local words

	case $2,$3 in
	*,--engine) words="batch uring_cmd uring libaio psync vfio nop" ;;
	*,--rw) words="read write rw randread randwrite randrw" ;;
	*,--json) return ;;
	-*) words=$("$1" --help | grep -oE -- '--[a-z-]+' | sort -u) ;;
	*) words=$(compgen -G '/dev/ng[0-9]*'; compgen -G '/dev/nvme*n[0-9]*') ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}
complete -o default -F _ngbench ngbench
