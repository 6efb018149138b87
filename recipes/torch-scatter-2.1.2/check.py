"""Compares torch-scatter's CUDA kernels, forward and backward, with plain torch on the CPU.

Inputs are small whole numbers, so that sums are exact in every type and in any order.
"""

import itertools
import sys
from collections.abc import Callable

import torch
import torch_scatter

Operation = Callable[[torch.Tensor], torch.Tensor]

# Some groups are empty, and some are longer than a warp.
SIZES = torch.tensor([3, 0, 1, 70, 2, 33, 0, 32, 17, 5])
INDEX = torch.repeat_interleave(SIZES)
POINTERS = torch.cat([SIZES.new_zeros(1), SIZES.cumsum(0)])
TOLERANCES = {
    torch.float64: 1e-12,
    torch.float32: 1e-6,
    torch.float16: 2e-3,
    torch.bfloat16: 2e-2,
    torch.int32: 0.0,
    torch.int64: 0.0,
}


def make_input(reduce: str, rows: int, columns: tuple[int, ...]) -> torch.Tensor:
    shape = (rows, *columns)
    if reduce in ("min", "max"):  # no ties, so that the gradient has one place to go
        return torch.rand(shape).argsort(0).double() - rows // 2
    if reduce == "mul":
        values = torch.randint(0, 2, shape).double() * 2 - 1
        values[::16] *= 2
        return values
    return torch.randint(0, 4, shape).double()


def reference(reduce: str, values: torch.Tensor) -> torch.Tensor:
    if reduce == "gather":
        return values[INDEX.to(values.device)]
    method = {"min": "amin", "max": "amax", "mul": "prod"}.get(reduce, reduce)
    empty = values.new_full(values.shape[1:], int(reduce == "mul"))
    groups = values.split(SIZES.tolist())
    return torch.stack([getattr(group, method)(0) if len(group) else empty for group in groups])


def operations(reduce: str, device: str) -> dict[str, Operation]:
    index, pointers, count = INDEX.to(device), POINTERS.to(device), len(SIZES)
    if reduce == "gather":
        return {
            "gather_coo": lambda x: torch_scatter.gather_coo(x, index),
            "gather_csr": lambda x: torch_scatter.gather_csr(x, pointers),
        }
    order = torch.randperm(len(index)).to(device)
    found: dict[str, Operation] = {
        "scatter": lambda x: torch_scatter.scatter(x[order], index[order], 0, None, count, reduce)
    }
    if reduce != "mul":
        found["segment_coo"] = lambda x: torch_scatter.segment_coo(x, index, None, count, reduce)
        found["segment_csr"] = lambda x: torch_scatter.segment_csr(x, pointers, None, reduce)
    return found


def compare(
    operation: Operation, reduce: str, values: torch.Tensor, dtype: torch.dtype, device: str
) -> None:
    plain = values.clone().requires_grad_()
    given = values.to(device, dtype, copy=True).requires_grad_(dtype.is_floating_point)
    actual, expected = operation(given), reference(reduce, plain)
    pairs = [(actual, expected if dtype.is_floating_point else expected.floor())]
    if dtype.is_floating_point:
        weights = torch.randint(1, 4, expected.shape).double()
        (actual_gradient,) = torch.autograd.grad(actual, given, weights.to(device, dtype))
        (expected_gradient,) = torch.autograd.grad(expected, plain, weights)
        pairs.append((actual_gradient, expected_gradient))
    for ours, theirs in pairs:
        torch.testing.assert_close(ours.double().cpu(), theirs, rtol=TOLERANCES[dtype], atol=0)


def check(device: str) -> int:
    torch.manual_seed(0)
    reductions = ["sum", "mean", "min", "max", "mul", "gather"]
    widths: list[tuple[int, ...]] = [(), (5,), (64,)]  # one column and several take other kernels
    passed = failed = 0
    for reduce, dtype, columns in itertools.product(reductions, TOLERANCES, widths):
        values = make_input(reduce, len(SIZES if reduce == "gather" else INDEX), columns)
        for name, operation in operations(reduce, device).items():
            try:
                compare(operation, reduce, values, dtype, device)
                passed += 1
            except (AssertionError, RuntimeError) as failure:
                failed += 1
                print(f"{name} {reduce} {dtype} {tuple(values.shape)}: {failure}")
    print(f"{passed} cases passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(check("cuda") if torch.cuda.is_available() else "there is no GPU to check kernels on")
