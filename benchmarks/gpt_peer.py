"""A GPT of nanoGPT's CPU configuration in PyTorch. These functions run in a rival's process."""

import functools
import time
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from engine.train.generation.sampling import kept_length

WIDTH, DEPTH, HEADS, CONTEXT, BATCH = 128, 4, 4, 64, 12
OPTIMIZER: dict[str, Any] = {"lr": 1e-3, "betas": (0.9, 0.99), "weight_decay": 0.1}
MAX_NORM, TEMPERATURE, TOP_K = 1.0, 0.8, 200

Past = list[torch.Tensor]  # one block's keys and values, once it has any


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(WIDTH, bias=False) for _ in range(2))
        self.project, self.mix = nn.Linear(WIDTH, 3 * WIDTH, False), nn.Linear(WIDTH, WIDTH, False)
        self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH, False), nn.Linear(4 * WIDTH, WIDTH, False)

    def forward(self, x: torch.Tensor, past: Past | None) -> torch.Tensor:
        thirds = self.project(self.norm1(x)).chunk(3, -1)
        query, *others = (each.view(*x.shape[:2], HEADS, -1).transpose(1, 2) for each in thirds)
        if past:
            others = [torch.cat(pair, 2) for pair in zip(past, others, strict=True)]
        seen = functional.scaled_dot_product_attention(query, others[0], others[1], is_causal=not past)
        if past is not None:
            past[:] = others
        x = x + self.mix(seen.transpose(1, 2).flatten(2))
        result: torch.Tensor = x + self.narrow(functional.gelu(self.widen(self.norm2(x))))
        return result


class Gpt(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.words, self.positions = (
            nn.Parameter(torch.randn(rows, WIDTH) * 0.02) for rows in (vocabulary, CONTEXT)
        )
        self.blocks, self.norm = nn.ModuleList(Block() for _ in range(DEPTH)), nn.LayerNorm(WIDTH, bias=False)

    def forward(self, tokens: torch.Tensor, pasts: list[Past] | None = None, start: int = 0) -> torch.Tensor:
        """Returns the vectors that the head reads."""
        x = functional.embedding(tokens, self.words) + self.positions[start : start + tokens.shape[1]]
        for number, block in enumerate(self.blocks):
            x = block(x, pasts[number] if pasts else None)
        result: torch.Tensor = self.norm(x)
        return result

    def loss(self, windows: torch.Tensor) -> torch.Tensor:
        logits = functional.linear(self(windows[:, :-1]), self.words)
        return functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


class Run:
    def __init__(self, text: str, compiled: bool) -> None:
        torch.set_flush_denormal(True)
        characters, tokens = np.unique(list(text), return_inverse=True)
        self.tokens, self.model = torch.from_numpy(tokens), Gpt(len(characters))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True, **OPTIMIZER)
        self.loss = torch.compile(self.model.loss) if compiled else self.model.loss

    def step(self) -> None:
        starts = torch.randint(len(self.tokens) - CONTEXT, (BATCH, 1))
        self.optimizer.zero_grad()
        torch.autograd.backward(self.loss(self.tokens[starts + torch.arange(CONTEXT + 1)]))
        nn.utils.clip_grad_norm_(self.model.parameters(), MAX_NORM)
        self.optimizer.step()


_run = functools.cache(Run)


def step_seconds(text: str, compiled: bool, steps: int) -> float:
    run = _run(text, compiled)
    run.step()
    start = time.perf_counter()
    for _ in range(steps):
        run.step()
    return (time.perf_counter() - start) / steps


def token_seconds(text: str, length: int, cached: bool) -> float:
    """Times a pass over the whole window for each token, as nanoGPT makes, or a cache that works as ours."""
    model, window, start = _run(text, False).model, [0], time.perf_counter()
    pasts: list[Past] = []
    with torch.inference_mode():
        for _ in range(length):
            if pasts:
                vectors = model(torch.tensor([window[-1:]]), pasts, len(window) - 1)
            else:
                pasts = [[] for _ in range(DEPTH)] if cached else []
                vectors = model(torch.tensor([window]), pasts)
            logits, tokens = (model.words @ vectors[0, -1] / TEMPERATURE).topk(min(TOP_K, len(model.words)))
            window.append(int(tokens[torch.multinomial(logits.softmax(0), 1)]))
            if len(window) > CONTEXT:
                window, pasts = window[-(kept_length(CONTEXT) if cached else CONTEXT) :], []
    return (time.perf_counter() - start) / length
