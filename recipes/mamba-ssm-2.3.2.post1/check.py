"""Compares mamba-ssm's selective scan with plain torch on the CPU, in double precision.

It calls the native module itself, since importing the package needs transformers.
"""

import functools
import itertools
import sys
from collections.abc import Callable, Iterator

import torch

# isort: split
import selective_scan_cuda  # after torch, whose libraries it needs

BATCH, CHANNELS, STATES, GROUPS = 2, 4, 8, 2
TOLERANCES = {torch.float32: 1e-3, torch.float16: 5e-3, torch.bfloat16: 3e-2}
ARGUMENTS = ["u", "delta", "A", "B", "C", "D", "z", "bias"]
GRADIENTS = ["u", "delta", "A", "B", "C", "D", "bias", "z"]

Tensors = dict[str, torch.Tensor]


def per_step(matrix: torch.Tensor, is_complex: bool) -> torch.Tensor:
    """B or C, in a shape that broadcasts to (batch, channel, state, time)."""
    if matrix.dim() == 2:
        return matrix[..., None]
    if is_complex:
        matrix = torch.complex(matrix[..., 0::2], matrix[..., 1::2])
    return matrix.repeat_interleave(CHANNELS // matrix.shape[1], 1)


def reference(t: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
    """The output, and the last state. A bias comes with softplus."""
    is_complex = t["A"].is_complex()
    delta = t["delta"]
    if "bias" in t:
        delta = torch.nn.functional.softplus(delta + t["bias"][:, None])
    decays = torch.exp(delta[:, :, None] * t["A"][..., None])
    inputs = (delta * t["u"])[:, :, None] * per_step(t["B"], is_complex)
    states = [torch.zeros_like(inputs[..., 0])]
    for decay, added in zip(decays.unbind(-1), inputs.unbind(-1), strict=True):
        states.append(decay * states[-1] + added)
    out = (torch.stack(states[1:], -1) * per_step(t["C"], is_complex)).sum(2)
    if is_complex:
        out = 2 * out.real
    if "D" in t:
        out = (out + t["D"][:, None] * t["u"]) * torch.nn.functional.silu(t["z"])
    return out, states[-1]


def draw(dtype: torch.dtype, is_complex: bool, length: int, form: str) -> Tensors:
    weights = torch.complex64 if is_complex else torch.float32
    # The complex backward kernel doubles the stride of a group, and so is wrong for several.
    groups = 1 if is_complex else GROUPS
    shape = (BATCH, CHANNELS, length)
    t = {
        "u": torch.randn(shape).to(dtype),
        "delta": (torch.rand(shape) / 2).to(dtype),
        "A": -0.02 - torch.rand(CHANNELS, STATES, dtype=weights) / 2,
    }
    for name in "BC":
        if form == "constant":
            t[name] = torch.randn(CHANNELS, STATES, dtype=weights)
        else:
            t[name] = torch.randn(BATCH, groups, STATES, length * (1 + is_complex)).to(dtype)
    if form != "bare":
        t |= {"D": torch.randn(CHANNELS), "bias": torch.rand(CHANNELS) - 2}
        t["z"] = torch.randn(shape).to(dtype)
    return t


def widen(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.cpu().to(torch.complex128 if tensor.is_complex() else torch.float64)


def assert_near(name: str, actual: torch.Tensor, expected: torch.Tensor, tolerance: float) -> None:
    torch.testing.assert_close(
        widen(actual),
        expected,
        rtol=0,
        atol=tolerance * expected.abs().max().item(),
        msg=lambda text: f"{name}: {text}",
    )


def check_scan(device: str, dtype: torch.dtype, is_complex: bool, length: int, form: str) -> None:
    drawn, tolerance = draw(dtype, is_complex, length, form), TOLERANCES[dtype]
    given = [drawn[name].to(device) if name in drawn else None for name in ARGUMENTS]
    plain = {name: widen(tensor).requires_grad_() for name, tensor in drawn.items()}
    gated = softplus = form != "bare"

    out, chunks, *rest = selective_scan_cuda.fwd(*given, softplus)
    expected, last_state = reference(plain)
    assert_near("output", rest[0] if gated else out, expected, tolerance)
    if form != "constant":  # where the kernel leaves B out of the state
        assert_near("last state", chunks[:, :, -1, 1::2], last_state, tolerance)

    upstream = torch.randn(expected.shape).to(dtype)
    ours = selective_scan_cuda.bwd(
        *given, upstream.to(device), chunks, out if gated else None, None, softplus, False
    )
    theirs = torch.autograd.grad(expected, list(plain.values()), widen(upstream))
    for name, gradient in zip(plain, theirs, strict=True):
        assert_near(f"gradient of {name}", ours[GRADIENTS.index(name)], gradient, tolerance)


def cases(device: str) -> Iterator[tuple[str, Callable[[], None]]]:
    # One length for each size of block; some fill it, and the last needs two chunks.
    lengths = [128, 151, 512, 777, 2100]
    forms = ["bare", "gated", "constant"]
    for case in itertools.product(TOLERANCES, [False, True], lengths, forms):
        title = "{}, complex {}, length {}, {}".format(*case)
        yield title, functools.partial(check_scan, device, *case)


def check(device: str) -> int:
    torch.manual_seed(0)
    passed = failed = 0
    for title, run in cases(device):
        try:
            run()
            passed += 1
        except (AssertionError, RuntimeError) as failure:
            failed += 1
            print(f"{title}: {failure}")
    print(f"{passed} cases passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(check("cuda") if torch.cuda.is_available() else "there is no GPU to check kernels on")
