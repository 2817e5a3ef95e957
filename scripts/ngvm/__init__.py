# SPDX-License-Identifier: GPL-2.0
"""QEMU guests with emulated NVMe drives. This package runs inside scripts/in-root."""
