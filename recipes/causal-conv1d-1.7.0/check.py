"""Compares causal-conv1d's CUDA kernels with plain torch on the CPU, in double precision."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterator

import torch
from causal_conv1d import causal_conv1d_fn, causal_conv1d_update

BATCH, CHANNELS = 2, 72
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def reference(
    past: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, silu: bool
) -> torch.Tensor:
    """`past` holds the inputs before `x`, at least width - 1 of them."""
    width = weight.shape[1]
    windows = torch.cat([past[..., 1 - width :], x], -1).unfold(-1, width, 1)
    out = (windows * weight[:, None, :]).sum(-1) + bias[:, None]
    return torch.nn.functional.silu(out) if silu else out


def random(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    """Doubles that `dtype` holds exactly."""
    return torch.randn(shape).to(dtype).double()


def assert_near(
    name: str, actual: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype
) -> None:
    tolerance = TOLERANCES[dtype]
    torch.testing.assert_close(
        actual.double().cpu(),
        expected,
        rtol=tolerance,
        atol=tolerance * expected.square().mean().sqrt().item(),
        msg=lambda text: f"{name}: {text}",
    )


def check_convolution(
    device: str, dtype: torch.dtype, width: int, silu: bool, length: int, channels_last: bool
) -> None:
    x = random(dtype, BATCH, CHANNELS, length)
    if channels_last:
        x = x.transpose(1, 2).contiguous().transpose(1, 2)
    plain = [x, random(dtype, CHANNELS, width), random(dtype, CHANNELS)]
    given = [tensor.to(device, dtype).requires_grad_() for tensor in plain]
    x, weight, bias = (tensor.requires_grad_() for tensor in plain)

    actual = causal_conv1d_fn(*given, activation="silu" if silu else None)
    expected = reference(x.new_zeros(BATCH, CHANNELS, width), x, weight, bias, silu)
    assert_near("output", actual, expected, dtype)

    upstream = torch.empty_like(x).copy_(random(dtype, *x.shape))  # in the layout of x
    ours = torch.autograd.grad(actual, given, upstream.to(device, dtype))
    theirs = torch.autograd.grad(expected, plain, upstream)
    for name, a, b in zip(["x", "weight", "bias"], ours, theirs, strict=True):
        assert_near(f"gradient of {name}", a, b, dtype)


def check_update(device: str, dtype: torch.dtype, width: int, silu: bool, length: int) -> None:
    state, x = random(dtype, BATCH, CHANNELS, width + 1), random(dtype, BATCH, CHANNELS, length)
    weight, bias = random(dtype, CHANNELS, width), random(dtype, CHANNELS)
    given = [tensor.to(device, dtype) for tensor in (x, state, weight, bias)]

    actual = causal_conv1d_update(*given, activation="silu" if silu else None)
    assert_near("output", actual, reference(state, x, weight, bias, silu), dtype)
    assert_near("state", given[1], torch.cat([state, x], -1)[..., length:], dtype)


def cases(device: str) -> Iterator[tuple[str, Callable[[], None]]]:
    for dtype, width, silu in itertools.product(TOLERANCES, [2, 3, 4], [False, True]):
        title = f"{dtype}, width {width}, silu {silu}"
        # A multiple of 8 takes the vector loads; the longest needs several chunks.
        for length, last in itertools.product([8, 151, 2056], [False, True]):
            run = functools.partial(check_convolution, device, dtype, width, silu, length, last)
            yield f"convolution, {title}, length {length}, channels last {last}", run
        for length in [1, 3]:
            run = functools.partial(check_update, device, dtype, width, silu, length)
            yield f"update, {title}, length {length}", run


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
