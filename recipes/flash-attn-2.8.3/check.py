"""Compares flash-attn's CUDA kernels with plain torch on the CPU, in double precision."""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from flash_attn import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache

BATCH, HEADS, KEY_HEADS = 2, 4, 2
TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2}
SLOPES = torch.tensor([0.25, 0.125, 0.0625, 0.03125])

Options = dict[str, Any]


def reference(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, options: Options) -> torch.Tensor:
    """Of (..., position, head, size). The last query stands at the last key."""
    k, v = (tensor.repeat_interleave(HEADS // KEY_HEADS, -2) for tensor in (k, v))
    scores = torch.einsum("...qhd,...khd->...hqk", q, k) / math.sqrt(q.shape[-1])
    if cap := options.get("softcap"):
        scores = cap * torch.tanh(scores / cap)
    queries, keys = scores.shape[-2:]
    ahead = torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]
    if "alibi_slopes" in options:
        scores = scores - SLOPES[:, None, None] * ahead.abs()
    left, right = options.get("window_size", (keys, 0 if options.get("causal") else keys))
    scores = scores.masked_fill((ahead < -left) | (ahead > right), -math.inf)
    return torch.einsum("...hqk,...khd->...qhd", scores.softmax(-1), v)


def draw(dtype: torch.dtype, size: int, queries: list[int], keys: list[int]) -> list[torch.Tensor]:
    """q, k and v with these leading dimensions, as doubles that `dtype` holds exactly."""
    shapes = [(*queries, HEADS, size), (*keys, KEY_HEADS, size), (*keys, KEY_HEADS, size)]
    return [torch.randn(shape).to(dtype).double().requires_grad_() for shape in shapes]


def assert_near(name: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
    torch.testing.assert_close(
        actual.double().cpu(),
        expected,
        rtol=0,
        atol=TOLERANCES[actual.dtype] * expected.abs().max().item(),
        msg=lambda text: f"{name}: {text}",
    )


def compare(
    actual: torch.Tensor,
    given: list[torch.Tensor],
    expected: torch.Tensor,
    plain: list[torch.Tensor],
) -> None:
    assert_near("output", actual, expected)
    upstream = torch.randn(expected.shape).to(actual.dtype)
    ours = torch.autograd.grad(actual, given, upstream.to(actual.device))
    theirs = torch.autograd.grad(expected, plain, upstream.double())
    for name, a, b in zip("qkv", ours, theirs, strict=True):
        assert_near(f"gradient of {name}", a, b)


def check_batch(device: str, dtype: torch.dtype, size: int, options: Options) -> None:
    q, k, v = plain = draw(dtype, size, [BATCH, 128], [BATCH, 256])
    given = [tensor.detach().to(device, dtype).requires_grad_() for tensor in plain]
    compare(flash_attn_func(*given, **options), given, reference(q, k, v, options), plain)


def check_ragged(device: str, dtype: torch.dtype, size: int, options: Options) -> None:
    queries, keys = [37, 150], [90, 211]
    q, k, v = plain = draw(dtype, size, [sum(queries)], [sum(keys)])
    given = [tensor.detach().to(device, dtype).requires_grad_() for tensor in plain]
    starts = [
        torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device=device)
        for lengths in (queries, keys)
    ]
    actual = flash_attn_varlen_func(*given, *starts, max(queries), max(keys), **options)
    parts = zip(q.split(queries), k.split(keys), v.split(keys), strict=True)
    compare(actual, given, torch.cat([reference(*part, options) for part in parts]), plain)


def check_cache(device: str, dtype: torch.dtype, size: int, options: Options) -> None:
    """Appends to a cache, with the kernels that split the keys among blocks."""
    old, end = 520, 523
    q, k, v = (part.detach() for part in draw(dtype, size, [BATCH, end - old], [BATCH, 640]))
    new = [tensor[:, old:end].to(device, dtype).contiguous() for tensor in (k, v)]
    caches = [tensor.to(device, dtype) for tensor in (k, v)]
    for cache in caches:
        cache[:, old:end] = 0
    actual = flash_attn_with_kvcache(
        q.to(device, dtype), *caches, *new, cache_seqlens=old, num_splits=2, **options
    )
    assert_near("output", actual, reference(q, k[:, :end], v[:, :end], options))
    for name, cache, expected in zip("kv", caches, (k, v), strict=True):
        assert_near(f"cache of {name}", cache, expected)


def cases(device: str) -> Iterator[tuple[str, Callable[[], None]]]:
    # Each type, head size and mask has source files of its own.
    sizes = [32, 64, 96, 128, 192, 256]
    variants: list[tuple[int, Options]] = [
        (size, {"causal": causal}) for size in sizes for causal in (False, True)
    ]
    variants += [(40, {}), (64, {"window_size": (50, 7)}), (64, {"softcap": 2.0})]
    variants.append((128, {"alibi_slopes": SLOPES.to(device)}))
    for run, dtype, (size, options) in itertools.product(
        [check_batch, check_ragged, check_cache], TOLERANCES, variants
    ):
        title = f"{run.__name__}, {dtype}, head size {size}, {options}"
        yield title, functools.partial(run, device, dtype, size, options)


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
