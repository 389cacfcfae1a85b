"""nanoGPT's CPU configuration against PyTorch: `python -m benchmarks.gpt_speed TEXT [--compile]`.

Our side is a real server. All sides take turns, and each counts its best round.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import gpt_peer as peer
from benchmarks.cpu.rivals import Kind, Rival
from benchmarks.serving import served
from engine.document.catalogue import template_graph
from tests.support.client import Client

CHARACTERS, PEER_STEPS, TOKENS, ROUNDS = 150_000, 60, 1000, 3
OURS = "Layersmith"


def our_seconds(api: Client, model: dict[str, object], dataset: dict[str, object]) -> tuple[float, float]:
    """Returns the time of a step, in a job's second epoch, and that of a token in a warm request."""
    data = {"task": "language", "validation": 0, "preprocess": {"tokens": {"length": peer.CONTEXT}}}
    settings = {"optimizer": {"type": "AdamW", **peer.OPTIMIZER}, "clipping": {"max_norm": peer.MAX_NORM}}
    job = api.train(model, dataset, "text", data, epochs=2, batch_size=peer.BATCH, device="cpu", **settings)
    step = api.get(f"/jobs/{job['id']}/metrics")["epochs"][1]["seconds"] / job["steps_per_epoch"]
    request = {"length": TOKENS, "temperature": peer.TEMPERATURE, "top_k": peer.TOP_K, "seed": 0}
    for _ in range(2):
        start = time.perf_counter()
        reply = api.post(f"/checkpoints/{job['last_checkpoint_id']}/generate", request)
    return step, (time.perf_counter() - start) / reply["tokens"]


def report(title: str, times: dict[str, list[float]]) -> None:
    print(f"\n| {title} | ms | Over ours |\n|---|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {1000 * min(seconds):.3g} | {min(seconds) / min(times[OURS]):.2f}× |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    options = parser.parse_args()
    text = options.text.read_text()[:CHARACTERS]
    kinds = [Kind.stock, Kind.tuned, *([Kind.compiled] if options.compile else [])]
    steps: dict[str, list[float]] = defaultdict(list)
    tokens: dict[str, list[float]] = defaultdict(list)
    with served() as (_, api), tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        rivals = [stack.enter_context(closing(Rival(kind, {}, Path(scratch)))) for kind in kinds]
        graph = template_graph("gpt")
        graph["args"] |= {"width": peer.WIDTH, "depth": peer.DEPTH, "heads": peer.HEADS, "dropout": 0}
        model, dataset = api.model(graph), api.dataset(("text.txt", text.encode()))
        for _ in range(ROUNDS):
            for times, seconds in zip((steps, tokens), our_seconds(api, model, dataset), strict=True):
                times[OURS].append(seconds)
            for rival in rivals:
                name, is_compiled = rival.kind.heading, rival.kind is Kind.compiled
                steps[name].append(rival.call(peer.step_seconds, text, is_compiled, PEER_STEPS))
                for cached, how in () if is_compiled else ((False, "as nanoGPT"), (True, "with a cache")):
                    tokens[f"{name}, {how}"].append(rival.call(peer.token_seconds, text, TOKENS, cached))
    report("A step", steps)
    report("A token", tokens)


if __name__ == "__main__":
    main()
