"""Compares torchaudio's CUDA operators with references in plain torch on the CPU."""

import itertools
import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torchaudio.functional as audio
from torch.testing import assert_close


def plain_filter(wave: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    out: list[torch.Tensor] = []
    for t in range(wave.shape[-1]):
        total = b[0] * wave[..., t]
        for k in range(1, min(t + 1, len(a))):
            total = total + b[k] * wave[..., t - k] - a[k] * out[t - k]
        out.append(total / a[0])
    return torch.stack(out, -1)


def check_lfilter(device: str, dtype: torch.dtype, channels: int) -> None:
    a, b = torch.tensor([[1.5, -0.6, 0.2], [0.4, 0.3, -0.1]]).double()
    plain = torch.randn(3, channels, 100).double().requires_grad_()
    given = plain.detach().to(device, dtype).requires_grad_()
    actual = audio.lfilter(given, a.to(device, dtype), b.to(device, dtype), clamp=False)
    expected = plain_filter(plain, a, b)
    actual.square().sum().backward()
    expected.square().sum().backward()
    tolerance = 1e-4 if dtype == torch.float32 else 1e-10
    for ours, theirs in ((actual, expected), (given.grad, plain.grad)):
        assert_close(ours.double().cpu(), theirs, rtol=tolerance, atol=tolerance)


def plain_rnnt_loss(logits: torch.Tensor, targets: list[int]) -> torch.Tensor:
    """The sum over all alignments, with 0 as the blank."""
    scores = logits.log_softmax(-1)
    alpha = {(0, 0): scores.new_zeros(())}
    for t, u in itertools.product(range(len(scores)), range(len(targets) + 1)):
        ways = [alpha[t - 1, u] + scores[t - 1, u, 0]] if t else []
        ways += [alpha[t, u - 1] + scores[t, u - 1, targets[u - 1]]] if u else []
        if ways:
            alpha[t, u] = torch.stack(ways).logsumexp(0)
    return -(alpha[len(scores) - 1, len(targets)] + scores[-1, len(targets), 0])


def check_rnnt_loss(device: str, dtype: torch.dtype, frames: int) -> None:
    lengths = [(frames, 4), (frames - 2, 6), (frames // 2, 1)]
    plain = torch.randn(3, frames, 7, 11).to(dtype).double().requires_grad_()
    given = plain.detach().to(device, dtype).requires_grad_()
    targets = torch.randint(1, 11, (3, 6))
    counts = [column.contiguous().to(device) for column in torch.tensor(lengths).int().T]
    actual = audio.rnnt_loss(given, targets.int().to(device), *counts, blank=0, reduction="none")
    expected = torch.stack(
        [plain_rnnt_loss(plain[i, :t], targets[i, :u].tolist()) for i, (t, u) in enumerate(lengths)]
    )
    actual.sum().backward()
    expected.sum().backward()
    tolerance = 1e-3 if dtype == torch.float32 else 1e-2
    for ours, theirs in ((actual, expected), (given.grad, plain.grad)):
        assert_close(ours.double().cpu(), theirs, rtol=tolerance, atol=tolerance)


def plain_alignment(scores: list[list[float]], targets: list[int]) -> list[int]:
    """The best path through the targets with blanks between them, by Viterbi."""
    labels = [0, *itertools.chain.from_iterable((target, 0) for target in targets)]
    best = {state: (scores[0][labels[state]], [labels[state]]) for state in (0, 1)}
    for frame in scores[1:]:
        earlier, best = best, {}
        for state, label in enumerate(labels):
            steps = (0, 1, 2) if label != labels[state - 2] else (0, 1)
            if ways := [earlier[state - step] for step in steps if state - step in earlier]:
                score, path = max(ways)
                best[state] = (score + frame[label], [*path, label])
    return max(best[len(labels) - 1], best[len(labels) - 2])[1]


def check_forced_align(device: str, dtype: torch.dtype, length: int) -> None:
    scores = torch.randn(1, 3 * length, 9).log_softmax(-1).to(dtype)
    targets = torch.randint(1, 9, (1, length))
    path, path_scores = audio.forced_align(scores.to(device), targets.to(device))
    expected = torch.tensor([plain_alignment(scores[0].tolist(), targets[0].tolist())])
    assert_close(path.cpu(), expected)
    assert_close(path_scores.cpu(), scores.gather(2, expected[..., None])[..., 0])


def check_decoder(device: str, frames: int) -> None:
    """Each frame has one likely token, so the best text is that of the best path."""
    from torchaudio.models.decoder import cuda_ctc_decoder

    paths = torch.randint(0, 12, (3, frames))
    paths[:, 0], paths[:, 3::4] = 5, 0
    scores = (10 * torch.eye(12)[paths] + torch.rand(3, frames, 12)).log_softmax(-1)
    lengths = torch.tensor([frames, frames - 1, frames // 2], dtype=torch.int32)
    decode = cuda_ctc_decoder(list("-abcdefghijk"), nbest=1, beam_size=8)
    found = decode(scores.to(device), lengths.to(device))
    for path, length, (best,) in zip(paths, lengths, found, strict=True):
        expected = [token for token in path[:length].unique_consecutive().tolist() if token]
        assert list(best.tokens) == expected, f"{best.tokens} in place of {expected}"


def cases(device: str) -> "Iterator[partial[None]]":
    table: list[tuple[Callable[..., None], list[torch.dtype], list[int]]] = [
        (check_lfilter, [torch.float32, torch.float64], [1, 130]),
        (check_rnnt_loss, [torch.float32, torch.float16], [6, 40]),
        (check_forced_align, [torch.float32, torch.float64], [4, 50]),
    ]
    for function, dtypes, sizes in table:
        for dtype, size in itertools.product(dtypes, sizes):
            yield partial(function, device, dtype, size)
    if device == "cuda":
        yield from (partial(check_decoder, device, frames) for frames in (8, 60))


def check(device: str) -> int:
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False  # lfilter convolves
    passed = failed = 0
    for case in cases(device):
        try:
            case()
            passed += 1
        except (AssertionError, RuntimeError) as failure:
            failed += 1
            print(f"{case.func.__name__} {case.args[1:]}: {failure}")
    print(f"{passed} cases passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(check("cuda") if torch.cuda.is_available() else "there is no GPU to check kernels on")
