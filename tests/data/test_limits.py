import io
import json
import struct
import subprocess
import sys
import zipfile

import h5py
import laspy
import numpy as np
import pytest

from pointnudge.data import limits

HUGE = 4_000_000_000
CAPPED = """
import json, resource, sys
from pathlib import Path
import h5py, laspy, pypcd4, trimesh
from pointnudge.data import load_data
from pointnudge.errors import PointnudgeError

used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, used + 2**28))
messages = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        load_data(path)
    except PointnudgeError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""


def npy(*shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return stream.getvalue()


def pcd(count, data):
    fields = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1"
    return f"{fields}\nWIDTH {count}\nPOINTS {count}\nDATA {data}\n".encode()


def ply(count):
    return b"ply\nformat binary_big_endian 1.0\nelement vertex %d\nproperty float x\nend_header\n" % count


def las(offset, value, compress=False):
    survey, stream = laspy.create(point_format=0, file_version="1.2"), io.BytesIO()
    survey.x = survey.y = survey.z = np.arange(3.0)
    survey.write(stream, do_compress=compress)
    content = bytearray(stream.getvalue())
    struct.pack_into("<I", content, offset(content) if callable(offset) else offset, value)
    return content


def chunk_count(content):
    """Where a LAZ file keeps the length of its table of chunks."""
    return struct.unpack_from("<q", content, struct.unpack_from("<I", content, 96)[0])[0] + 4


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is set from /proc")
def test_oversized_input_is_refused_within_a_memory_cap(tmp_path):
    files = {
        "vertices.off": (f"OFF\n{HUGE} 1 0\n".encode(), "over the limit"),
        "faces.off": (f"OFF\n1 {HUGE} 0\n".encode(), "over the limit"),
        "boast.off": (b"OFF\n99000000 0 0\n0 0 0\n", "ends after 1 of"),
        "rows.ply": (ply(HUGE), "over the limit"),
        "boast.ply": (ply(99_000_000), "too short"),
        "points.pcd": (pcd(HUGE, "binary"), "over the limit"),
        "boast.pcd": (pcd(99_000_000, "binary"), "does not hold"),
        "packed.pcd": (pcd(2, "binary_compressed") + struct.pack("<II", 0, HUGE), "does not hold"),
        "ratio.pcd": (
            pcd(99_000_000, "binary_compressed") + struct.pack("<II", 0, 1_188_000_000),
            "does not hold",
        ),
        "points.las": (las(107, HUGE), "over the limit"),
        "records.las": (las(100, HUGE), "too short"),
        "offset.las": (las(96, HUGE), "too short"),
        "chunks.laz": (las(chunk_count, HUGE, compress=True), "too short"),
        "boast.stl": (bytes(80) + struct.pack("<I", HUGE), "does not fit"),
        "boast.gltf": (json.dumps({"accessors": [{"count": HUGE}]}).encode(), "over the limit"),
        "points.npy": (npy(HUGE, 3), "over the limit"),
        "clouds.npy": (npy(HUGE, 8, 3), "over the limit"),
        "line.xyz": (b"1 " * limits.MAX_LINE, "over the limit"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(tmp_path / "packed.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("points.npy", npy(1000, 1_000_000, 3))
    with h5py.File(tmp_path / "hollow.h5", "w") as file:
        file.create_dataset("points", (1000, 1_000_000, 3), "f4", chunks=(1, 1000, 3))
    for name, size in (("sparse.bin", 16 * (limits.MAX_POINTS + 1)), ("sparse.xyz", limits.MAX_BYTES + 1)):
        with (tmp_path / name).open("wb") as stream:
            stream.truncate(size)
    run = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    messages = json.loads(run.stdout)
    causes = {path.name: files.get(path.name, (None, "over the limit"))[1] for path in tmp_path.iterdir()}
    assert {name: messages.get(name) for name in causes if causes[name] not in messages.get(name, "")} == {}
