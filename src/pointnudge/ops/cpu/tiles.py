"""The inner loop of a matrix product, for kernels that use each tile of the result while it is still in the cache.

oneDNN can fuse no maximum into a product, and spends longer preparing a small one than computing it. LLVM does not
keep a tile in registers by itself, so this one loop is written with its vector types.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from pointnudge.ops.cpu.kernel import Array, kernel

_chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = (binding.get_host_cpu_features().flatten() if _chosen is None else _chosen).split(",")

HAS_INT8 = "+avx512vnni" in _FEATURES
_LANES, _VECTORS = (16, 4) if "+avx512f" in _FEATURES else (8, 2)  # so that a tile nearly fills the registers
ROWS, WIDTH = 6, _LANES * _VECTORS


def _multiply_add(builder: Any, x: Any, weights: Any, total: Any) -> Any:
    signature = ir.FunctionType(total.type, [total.type] * 3)
    if isinstance(total.type.element, ir.IntType):  # each lane adds four products of an unsigned and a signed byte
        binding.initialize_native_asmparser()  # LLVM's own name for this changes its signature between versions
        return builder.asm(signature, "vpdpbusd $2, $1, $0", "=v,v,v,0", [x, weights, total], side_effect=False)
    fused = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{_LANES}f32")
    return builder.call(fused, [x, weights, total])


@intrinsic
def tile(_: Any, x: Any, first: Any, panel: Any, out: Any) -> Any:
    """In a kernel: `out` (ROWS, WIDTH) becomes the rows of `x` (R, C) from `first` on, times a panel (1 + C, WIDTH).

    Rows past the end repeat the last. All arrays are contiguous, and float32 or int32 (four bytes to an element).
    Every sum runs over C in order, so a row's result does not depend on its batch.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, weights, target = (
            context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 2, 3)
        )
        count, depth = cgutils.unpack_tuple(builder, source.shape)
        number, vector = count.type, ir.VectorType(context.get_data_type(x.dtype), _LANES)

        def vectors(array: Any, row: Any) -> list[Any]:
            start = builder.gep(array.data, [builder.mul(row, number(WIDTH))])
            return [builder.gep(builder.bitcast(start, vector.as_pointer()), [number(n)]) for n in range(_VECTORS)]

        def repeated(value: Any) -> Any:
            lone = builder.insert_element(vector(None), value, number(0))
            return builder.shuffle_vector(lone, lone, ir.VectorType(ir.IntType(32), _LANES)(None))

        rows = [builder.add(arguments[1], number(n)) for n in range(ROWS)]
        rows = [builder.select(builder.icmp_signed("<", r, count), r, builder.sub(count, number(1))) for r in rows]
        starts = [builder.gep(source.data, [builder.mul(row, depth)]) for row in rows]
        biases = [builder.load(each, align=4) for each in vectors(weights, number(0))]
        totals = [[cgutils.alloca_once_value(builder, bias) for bias in biases] for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            factors = [builder.load(each, align=4) for each in vectors(weights, builder.add(loop.index, number(1)))]
            for start, sums in zip(starts, totals, strict=True):
                value = repeated(builder.load(builder.gep(start, [loop.index])))
                for factor, total in zip(factors, sums, strict=True):
                    builder.store(_multiply_add(builder, value, factor, builder.load(total)), total)
        for n, sums in enumerate(totals):
            for total, place in zip(sums, vectors(target, number(n)), strict=True):
                builder.store(builder.load(total), place, align=4)

    return numba.void(x, numba.intp, panel, out), generate


@kernel(parallel=False)
def _pack(weight: Array, bias: Array, transposed: bool, out: Array) -> None:
    for p in range(len(out)):
        first, panel = p * WIDTH, out[p]
        width = np.uint64(min(WIDTH, len(bias) - first))
        for n in range(width):
            panel[0, n] = bias[first + n]
        for c in range(len(panel) - 1):
            for n in range(width):
                o = np.uint64(first) + np.uint64(n)
                panel[c + 1, n] = weight[c, o] if transposed else weight[o, c]


def panels(weight: Tensor, bias: Tensor | None) -> Tensor:
    """A layer as `tile` reads it: for every WIDTH outputs, their biases and then their weights, (P, 1 + C, WIDTH)."""
    outputs, inputs = weight.shape
    make = torch.zeros if outputs % WIDTH else torch.empty
    out, transposed = make(-(-outputs // WIDTH), 1 + inputs, WIDTH, dtype=weight.dtype), weight.stride(0) == 1
    _pack(weight.T if transposed else weight, weight.new_zeros(outputs) if bias is None else bias, transposed, out)
    return out
