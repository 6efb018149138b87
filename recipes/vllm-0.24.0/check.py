"""Compares vLLM's own CUDA kernels with plain torch on the CPU, in double precision.

The libraries are loaded without their package, which needs some 150 others.
"""

import importlib.util
import itertools
import sys
from pathlib import Path

import torch

TOKENS, HIDDEN = 37, 768
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
GPU = "cuda"


def load_kernels() -> None:
    spec = importlib.util.find_spec("vllm")
    if not spec or not spec.origin:
        sys.exit("the wheel has no package vllm")
    for name in "_C_stable_libtorch", "_moe_C_stable_libtorch":
        torch.ops.load_library(next(Path(spec.origin).parent.glob(f"{name}.*so")))


def random(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    """Doubles that `dtype` holds exactly."""
    return torch.randn(shape).to(dtype).double()


def poisoned(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    """An output that cannot pass unless the kernel writes all of it."""
    return torch.full(shape, torch.nan if dtype.is_floating_point else -1, dtype=dtype, device=GPU)


def assert_near(name: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
    tolerance = TOLERANCES[actual.dtype]
    torch.testing.assert_close(
        actual.cpu().double(),
        expected,
        rtol=tolerance,
        atol=tolerance * expected.square().mean().sqrt().item(),
        msg=lambda text: f"{name}, {actual.dtype}: {' '.join(text.split())}",
    )


def norms(dtype: torch.dtype) -> None:
    x, residual = random(dtype, 2, TOKENS, HIDDEN)
    weight, epsilon = random(dtype, HIDDEN), 1e-6

    def norm(rows: torch.Tensor) -> torch.Tensor:
        return rows * (rows.square().mean(-1, keepdim=True) + epsilon).rsqrt() * weight

    out = poisoned(dtype, TOKENS, HIDDEN)
    torch.ops._C.rms_norm(out, x.to(GPU, dtype), weight.to(GPU, dtype), epsilon)
    assert_near("rms_norm", out, norm(x))

    out, total = x.to(GPU, dtype), residual.to(GPU, dtype)
    torch.ops._C.fused_add_rms_norm(out, total, weight.to(GPU, dtype), epsilon)
    assert_near("fused_add_rms_norm's residual", total, x + residual)
    assert_near("fused_add_rms_norm", out, norm(x + residual))


def activations(dtype: torch.dtype) -> None:
    x = random(dtype, TOKENS, 2 * HIDDEN)
    gate, up = x.chunk(2, -1)
    gates = {
        "silu_and_mul": torch.nn.functional.silu(gate),
        "gelu_and_mul": torch.nn.functional.gelu(gate),
        "gelu_tanh_and_mul": torch.nn.functional.gelu(gate, approximate="tanh"),
    }
    for name, activated in gates.items():
        out = poisoned(dtype, TOKENS, HIDDEN)
        getattr(torch.ops._C, name)(out, x.to(GPU, dtype))
        assert_near(name, out, activated * up)


def rotated(heads: torch.Tensor, turns: torch.Tensor, neox: bool) -> torch.Tensor:
    """A pair of channels is a complex number. NeoX pairs the halves, GPT-J the neighbours."""
    real, imaginary = heads.chunk(2, -1) if neox else (heads[..., ::2], heads[..., 1::2])
    product = torch.complex(real, imaginary) * turns[:, None, :]
    return torch.stack([product.real, product.imag], -2 if neox else -1).flatten(1)


def rotary_embedding(dtype: torch.dtype) -> None:
    size, length = 64, 512
    angles = torch.arange(length)[:, None] * 10000 ** (-torch.arange(0, size, 2) / size)
    table = torch.cat([angles.cos(), angles.sin()], -1).to(dtype)
    positions = torch.randint(length, (TOKENS,))
    turns = torch.complex(*table[positions].double().chunk(2, -1))
    for neox in True, False:
        query, key = random(dtype, TOKENS, 8, size), random(dtype, TOKENS, 2, size)
        q, k = query.flatten(1).to(GPU, dtype), key.flatten(1).to(GPU, dtype)
        torch.ops._C.rotary_embedding(positions.to(GPU), q, k, size, table.to(GPU), neox)
        assert_near(f"rotary_embedding's query, neox={neox}", q, rotated(query, turns, neox))
        assert_near(f"rotary_embedding's key, neox={neox}", k, rotated(key, turns, neox))


def quantised_products(dtype: torch.dtype, quantum: torch.dtype) -> None:
    """Each range of rows has a CUTLASS kernel of its own."""
    depth, columns = 512, 256
    for rows in 1, 33, 100, 300:
        a = (torch.randn(rows, depth) * 16).clamp(-127, 127).to(quantum)
        b = (torch.randn(columns, depth) * 16).clamp(-127, 127).to(quantum)
        a_scales, b_scales = (torch.rand(rows, 1) + 1) / 64, (torch.rand(1, columns) + 1) / 64
        bias = random(dtype, columns)
        out = poisoned(dtype, rows, columns)
        torch.ops._C.cutlass_scaled_mm(
            out, a.to(GPU), b.to(GPU).t(), a_scales.to(GPU), b_scales.to(GPU), bias.to(GPU, dtype)
        )
        expected = (a.double() * a_scales) @ (b.double().t() * b_scales) + bias
        assert_near(f"cutlass_scaled_mm of {rows} rows of {quantum}", out, expected)


def expert_routing(experts: int) -> None:
    chosen = 4
    # Distinct scores, so that no tie leaves the choice open.
    scores = torch.stack([torch.randperm(experts) for _ in range(TOKENS)]) / 8
    weights = poisoned(torch.float32, TOKENS, chosen)
    ids, sources = poisoned(torch.int32, TOKENS, chosen), poisoned(torch.int32, TOKENS, chosen)
    torch.ops._moe_C.topk_softmax(weights, ids, sources, scores.to(GPU), False, None)
    expected = scores.double().softmax(-1).topk(chosen)
    assert_near(f"topk_softmax of {experts} experts", weights, expected.values)
    if not ids.cpu().long().equal(expected.indices):
        sys.exit(f"topk_softmax of {experts} experts chose others than the best")


def expert_sums(dtype: torch.dtype) -> None:
    for chosen in 2, 4:
        parts = random(dtype, TOKENS, chosen, HIDDEN)
        out = poisoned(dtype, TOKENS, HIDDEN)
        torch.ops._moe_C.moe_sum(parts.to(GPU, dtype), out)
        assert_near(f"moe_sum of {chosen}", out, parts.sum(1))


def main() -> None:
    load_kernels()
    torch.manual_seed(0)
    capability = torch.cuda.get_device_capability()
    halves = [torch.float16, torch.bfloat16] if capability >= (8, 0) else [torch.float16]
    for family in norms, activations, rotary_embedding, expert_sums:
        for dtype in torch.float32, *halves:
            family(dtype)
    # vLLM has int8 products before Blackwell, and fp8 ones from Ada on.
    quanta = [torch.int8] * (capability < (10, 0)) + [torch.float8_e4m3fn] * (capability >= (8, 9))
    for dtype, quantum in itertools.product(halves, quanta):
        quantised_products(dtype, quantum)
    for experts in 8, 60, 64:
        expert_routing(experts)
    print("norms, activations, rotary embedding, quantised products and expert ops agree")


if __name__ == "__main__":
    main()
