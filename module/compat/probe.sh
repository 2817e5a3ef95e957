#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Usage: probe.sh RELEASE COMPILER [FLAG...]
# Prints a #define for each part of probes.c that compiles against the kernel.
release=$1
shift
probes=$(dirname "$0")/probes.c

if ! "$@" -fsyntax-only "$probes" 2>/dev/null; then
	echo "ngpoll: Linux $release is not supported: it lacks CONFIG_IO_URING, or interfaces" \
		"that came with 6.12. Build against 6.12 or later, with KDIR=." >&2
	exit 1
fi
sed -n 's/^#ifdef PROBE_//p' "$probes" | while read -r name; do
	if "$@" -fsyntax-only "-DPROBE_$name" "$probes" 2>/dev/null; then
		echo "#define HAVE_$name"
	fi
done
