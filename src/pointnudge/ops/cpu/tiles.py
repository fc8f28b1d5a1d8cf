"""The inner loop of a matrix product, for kernels that use each tile of the result while it is still in the cache.

oneDNN can fuse no maximum into a product, and spends longer preparing a small one than computing it. LLVM does not
keep a tile in registers by itself, so this one loop is written with its vector types.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from pointnudge.ops.cpu.kernel import Array

_chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = (binding.get_host_cpu_features().flatten() if _chosen is None else _chosen).split(",")

HAS_INT8 = "+avx512vnni" in _FEATURES
_LANES, WIDTHS = (16, (8, 16, 32, 64)) if "+avx512f" in _FEATURES else (8, (8, 16))
ROWS, WIDTH = 6, WIDTHS[-1]  # of the largest tile, which nearly fills the registers
TILE_ROWS = 2 * ROWS  # of a product that is used at once, and never stored

NO_BIAS = np.zeros(0, np.float32)

_INDEX = ir.IntType(64)

if HAS_INT8:  # also needed to link a cached function that holds assembly into a new kernel
    binding.initialize_native_asmparser()


class _Emitter:
    """Writes the instructions of `multiply` for panels of one width."""

    def __init__(self, builder: Any, element: Any, width: int) -> None:
        self.builder, self.lanes, self.width = builder, min(width, _LANES), width
        self.vector, self.is_integer = ir.VectorType(element, self.lanes), isinstance(element, ir.IntType)

    def address(self, array: Any, *index: Any) -> Any:
        builder = self.builder
        pointer = array.data
        for place, stride in zip(index, cgutils.unpack_tuple(builder, array.strides), strict=False):
            pointer = builder.gep(pointer, [builder.mul(place, builder.ashr(stride, _INDEX(2)))])
        return pointer

    def vectors(self, array: Any, *index: Any) -> list[Any]:
        start = self.builder.bitcast(self.address(array, *index), self.vector.as_pointer())
        return [self.builder.gep(start, [_INDEX(n)]) for n in range(self.width // self.lanes)]

    def repeated(self, value: Any) -> Any:
        lone = self.builder.insert_element(self.vector(None), value, _INDEX(0))
        return self.builder.shuffle_vector(lone, lone, ir.VectorType(ir.IntType(32), self.lanes)(None))

    def multiply_add(self, *terms: Any) -> Any:
        signature = ir.FunctionType(self.vector, [self.vector] * 3)
        if self.is_integer:  # each lane adds four products of an unsigned and a signed byte
            # It is assembly because LLVM's own name for it changes its signature between versions.
            return self.builder.asm(signature, "vpdpbusd $2, $1, $0", "=v,v,v,0", terms, side_effect=False)
        name = f"llvm.fmuladd.v{self.lanes}f32"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), terms)

    def activated(self, value: Any, slope: Any) -> Any:
        if self.is_integer:
            return value
        positive = self.builder.fcmp_ordered(">", value, self.vector(None))
        return self.builder.select(positive, value, self.builder.fmul(value, self.repeated(slope)))

    def emit(self, x: Any, panel: Any, bias: Any, slope: Any, out: Any) -> None:
        builder = self.builder
        count, depth = cgutils.unpack_tuple(builder, x.shape)
        last = builder.sub(count, _INDEX(1))
        with cgutils.for_range_slice(builder, _INDEX(0), count, _INDEX(ROWS)) as (first, _):
            rows = [builder.add(first, _INDEX(n)) for n in range(ROWS)]
            rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
            biases = [builder.load(each, align=4) for each in self.vectors(bias)]
            totals = [[cgutils.alloca_once_value(builder, each) for each in biases] for _ in rows]
            with cgutils.for_range(builder, depth) as loop:
                factors = [builder.load(each, align=4) for each in self.vectors(panel, loop.index)]
                for row, sums in zip(rows, totals, strict=True):
                    value = self.repeated(builder.load(self.address(x, row, loop.index)))
                    for factor, total in zip(factors, sums, strict=True):
                        builder.store(self.multiply_add(value, factor, builder.load(total)), total)
            for row, sums in zip(rows, totals, strict=True):
                for total, place in zip(sums, self.vectors(out, row), strict=True):
                    builder.store(self.activated(builder.load(total), slope), place, align=4)


def _multiply(_: Any, x: Any, panel: Any, bias: Any, slope: Any, out: Any) -> Any:
    """In a kernel: the first W columns of `out` (R, ≥W) become activate(x·panel + bias), for a panel (C, W).

    W is one of `WIDTHS`, and only `x` may have strided columns. Arrays are float32, or int32 that hold four bytes
    each and get no activation. Every sum runs over C in order, so a row's result does not depend on its batch.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, numba.types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        for width in WIDTHS:
            with builder.if_then(builder.icmp_signed("==", builder.extract_value(values[1].shape, 1), _INDEX(width))):
                _Emitter(builder, context.get_data_type(x.dtype), width).emit(*values)

    return numba.void(x, panel, bias, numba.float32, out), generate


multiply: Any = intrinsic(_multiply)


def panel_width(outputs: int) -> int:
    """The narrowest panel that holds all `outputs`; failing that, the wider of two that leaves no column empty."""
    divided = WIDTH // 2 if outputs % WIDTH == WIDTH // 2 else WIDTH
    return next((width for width in WIDTHS if width >= outputs), divided)


@numba.njit
def aligned_zeros(count: int, depth: int, width: int, like: Array) -> Array:
    """Zeros that start on a cache line. Numba's own arrays may not, and every vector would then straddle two."""
    room = np.zeros(count * depth * width + 16, like.dtype)
    start = -np.int64(room.ctypes.data) % 64 // 4
    return room[start : start + count * depth * width].reshape(count, depth, width)


@numba.njit(error_model="numpy")
def pack(weight: Array, bias: Array, first: int, panel: Array) -> None:
    """Fill `panel` (C + 1, W) with the `weight` (out, C) and then the `bias` of the outputs from `first` on."""
    depth, width = np.uint64(weight.shape[1]), np.uint64(min(panel.shape[1], len(weight) - first))
    for c in range(depth):
        for n in range(width):
            panel[c, n] = weight[np.uint64(first) + np.uint64(n), c]
    for n in range(width if len(bias) else np.uint64(0)):
        panel[depth, n] = bias[np.uint64(first) + np.uint64(n)]
