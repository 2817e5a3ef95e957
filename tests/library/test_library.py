# SPDX-License-Identifier: GPL-2.0
"""libngpoll as others get it: the shared library, the bindings, the examples."""

import ctypes
import hashlib
import json
import random
import re
import struct
import subprocess

import pytest

from ngpoll.library import commands, ffi
from ngvm.boot import BUILD, PROJECT
from ngvm.machine import Drive, Machine, Namespace
from rig import FIRST, NOBODY, NODE, PYTHON, SECOND

SIZE = 8 << 20
ZONED = {"zoned": "on", "zoned.zone_size": 1 << 20, "zoned.max_open": 3, "zoned.max_active": 5}
FORMATS = [{}, ZONED, {"ms": 64}, {"ms": 8, "pi": 1}]
pytestmark = [pytest.mark.keeps_driver, pytest.mark.sequential]
MACHINE = Machine(
    [
        Drive([Namespace(SIZE, properties=extra) for extra in FORMATS], {"zoned.zasl": 3}),
        Drive([Namespace(SIZE + 8192, block_size=4096)]),
    ]
)
PASSTHROUGH = [("ngpoll", "batch"), ("ngpoll", "uring_cmd"), ("vfio-pci", "vfio")]


@pytest.mark.parametrize(("driver", "engine"), [*PASSTHROUGH, ("nvme", "uring_cmd")])
def test_commands_and_their_helpers_through_the_bindings(guest, driver, engine):
    guest.load(driver)
    guest.store(0, bytes(SIZE))
    script, cases = "tests/guest/library_cases.py", 8
    if driver == "nvme":
        # It would let root delete a queue. On 6.12 it returns zeros for the metadata here.
        guest.run(f"grep -v -e 'raw(0x00' -e '^run(metadata' {script} >/tmp/cases.py")
        script, cases = "/tmp/cases.py", 6
    with guest.trace("pci_nvme_dsm_deallocate") as trims:
        assert len(guest.run(f"{PYTHON} {script} {engine} {FIRST}").split()) == cases
    assert [re.findall(r"\d+", event)[-2:] for event in trims] == [["128", "8"], ["5000", "8"]]
    assert guest.stored(7 * 512, 1024) == b"a" * 1024
    guest.take_log()


def test_key_value_commands_put_the_key_where_the_specification_says():
    key, value = bytes(range(1, 14)), memoryview(bytearray(101))
    for command, opcode, size in [
        (commands.kv_store(key, value), 0x01, 101),
        (commands.kv_retrieve(key, value), 0x02, 101),
        (commands.kv_list(key, value), 0x06, 101),
        (commands.kv_delete(key), 0x10, 0),
        (commands.kv_exist(key), 0x14, 0),
    ]:
        raw = command.raw
        assert (raw.opcode, raw.cdw10, raw.cdw11, raw.data_bytes) == (opcode, size, 13, size)
        assert struct.pack("<4I", raw.cdw2, raw.cdw3, raw.cdw14, raw.cdw15) == key + bytes(3)
    for wrong in (b"", bytes(17)):
        with pytest.raises(ValueError, match="1 to 16 bytes"):
            commands.kv_delete(wrong)


def declared_in(header):
    return set(re.findall(r"^[a-z].*?\b(ngpoll_\w+)\(", header, re.M)) - {"ngpoll_info_of"}


def test_the_bindings_structures_lie_as_the_headers_do(built, tmp_path):
    structures = {
        "info": ffi.RawInfo,
        "queue_options": ffi.QueueOptions,
        "io": ffi.Io,
        "vectored_io": ffi.VectoredIo,
        "completion": ffi.RawCompletion,
        "cmd": ffi.RawCommand,
        "range": ffi.Range,
        "error": ffi.ErrorText,
    }
    claims = [
        f"sizeof(struct ngpoll_{name}) == {ctypes.sizeof(s)}" for name, s in structures.items()
    ]
    claims += [
        f"offsetof(struct ngpoll_{name}, {field}) == {getattr(structure, field).offset}"
        for name, structure in structures.items()
        for field, _ in structure._fields_
    ]
    source = "#include <libngpoll.h>\n" + "".join(f"static_assert({claim});\n" for claim in claims)
    compiler = ["c++", "-fsyntax-only", "-xc++", f"-I{BUILD}/include", "-"]
    assert subprocess.run(compiler, input=source, text=True).returncode == 0


def test_the_headers_compile_cleanly_as_cplusplus_and_info_is_a_type_and_a_call(built, tmp_path):
    source = """
        #include <libngpoll.h>
        #include <ngpoll.h>
        int main() {
            ngpoll_ns *ns;
            if (ngpoll_open("", NGPOLL_ENGINE_NOP, 0, &ns, nullptr)) return 1;
            const ngpoll_info *info = ngpoll_info(ns);
            const struct ngpoll_info *as_in_c = info;
            ngpoll_io io = {};
            io.op = NGPOLL_OP_WRITE | NGPOLL_FUA;
            return as_in_c->block_size != 512 || !io.op;
        }"""
    warnings = ["-Wall", "-Wextra", "-Wshadow", "-Wpedantic", "-Werror"]
    compiler = ["c++", *warnings, f"-I{BUILD}/include", "-o", tmp_path / "a", "-xc++", "-"]
    subprocess.run([*compiler, f"-L{BUILD}/lib", "-lngpoll"], input=source, text=True, check=True)
    assert subprocess.run(tmp_path / "a", env={"LD_LIBRARY_PATH": BUILD / "lib"}).returncode == 0


def test_every_call_has_an_entry_in_the_reference(built):
    header = (BUILD / "include/libngpoll.h").read_text()
    reference = (PROJECT / "Documentation/library-reference.md").read_text()
    assert set(re.findall(r"^\| `(ngpoll_\w+)\(", reference, re.M)) == declared_in(header)


def test_the_shared_library_exports_the_headers_calls_under_a_version(built):
    header = (BUILD / "include/libngpoll.h").read_text()
    declared = declared_in(header)
    listing = subprocess.check_output(["nm", "-DUj", BUILD / "lib/libngpoll.so"], text=True)
    newest = "pool_create pool_destroy register unregister prepare_vectored reap_within"
    newest += " queue_attach queue_fd queue_outstanding"
    later = {f"ngpoll_{name}": "LIBNGPOLL_1.2" for name in newest.split()}
    later["ngpoll_open_keyed"] = "LIBNGPOLL_1.1"
    calls = {f"{name}@@{later.get(name, 'LIBNGPOLL_1')}" for name in declared}
    public = {symbol for symbol in listing.split() if not symbol.endswith("LIBNGPOLL_PRIVATE")}
    assert public == calls | {"LIBNGPOLL_1", *later.values()}
    needs = subprocess.check_output(["objdump", "-p", BUILD / "examples/first-read"], text=True)
    assert re.search(rf"NEEDED +{ffi.SONAME}\n", needs)


def test_the_first_read_and_the_checksum_examples(guest):
    guest.load(parameters=f"devices={SECOND}")
    guest.run(f"chmod a+r {NODE}")
    guest.store(0, content := random.Random(1).randbytes(SIZE + 8192), drive=1)
    assert guest.run(f"{NOBODY} {BUILD}/examples/first-read {NODE}").strip() == content[:16].hex()
    assert len((PROJECT / "userspace/examples/first-read.c").read_text().splitlines()) < 100
    output = guest.run(f"{NOBODY} {PYTHON} userspace/examples/checksum.py {NODE}")
    assert output.strip() == hashlib.sha256(content).hexdigest()


CLIENT = """
import json, socket, struct, time
client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
while client.connect_ex("/tmp/blocks"):
    time.sleep(0.1)
replies = []
for burst in json.load(open("/run/jobs/requests")):
    for drive, lba in burst:
        client.send(struct.pack("QIi", lba, drive, 0))
    replies += [client.recv(8192).hex() for _ in burst]
print(json.dumps(replies))
"""


def test_the_block_server_example_serves_two_drives_and_a_socket_from_one_io_uring(guest):
    guest.load()
    generator = random.Random(2)
    contents = [generator.randbytes(1 << 20) for _ in range(2)]
    for drive, content in enumerate(contents):
        guest.store(0, content, drive=drive)
    bursts = [[(generator.randrange(2), lba) for lba in range(size)] for size in (1, 50, 3, 40)]
    (guest.exchange / "requests").write_text(json.dumps([*bursts, [(2, 0), (0, 1 << 40)]]))
    (guest.exchange / "client.py").write_text(CLIENT)

    server = guest.start(f"exec {BUILD}/examples/block-server /tmp/blocks {FIRST}/1 {SECOND}")
    replies = [bytes.fromhex(text) for text in json.loads(guest.run("python3 /run/jobs/client.py"))]
    assert server.wait().status == 0
    expected = [struct.pack("QIi", 0, 2, -22), struct.pack("QIi", 1 << 40, 0, 0x4080)]
    for drive, lba in (request for burst in bursts for request in burst):
        size = (512, 4096)[drive]
        expected.append(struct.pack("QIi", lba, drive, 0) + contents[drive][lba * size :][:size])
    assert sorted(replies) == sorted(expected)
