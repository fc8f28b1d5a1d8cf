"""Point clouds from files, data sets and a generator of shapes, in one form."""

from pointnudge.data.classes import MODELNET10, MODELNET40, S3DIS
from pointnudge.data.dataset import Dataset
from pointnudge.data.export import write_ply
from pointnudge.data.mesh import read_mesh
from pointnudge.data.opening import load_data, open_data
from pointnudge.data.shapes import GENERATED, Solid, generate_solid
from pointnudge.data.source import Source

__all__ = [
    "GENERATED",
    "MODELNET10",
    "MODELNET40",
    "S3DIS",
    "Dataset",
    "Solid",
    "Source",
    "generate_solid",
    "load_data",
    "open_data",
    "read_mesh",
    "write_ply",
]
