"""Times `tosavk.llm` beside llama-bench, at the shapes of published models and with seeded weights.

./dev python examples/requirements.txt -m bench.decoding [SHAPE...]

The peer needs the `gguf` package, and llama.cpp in build/ggml or TOSAVK_GGML.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed, wait
from dataclasses import dataclass
from functools import cache
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import tosavk
import transformers

PROMPT_TOKENS = 512
PROFILE_RUNS = 5
DEVIATION = 0.02  # Of the weights.
NORM_GAIN = 0.25  # Small enough that the random layers do not amplify the noise of four bits.
HEADING = """| Shape | Weights | Test | Tokens a second | llama.cpp | Ratio | Peak / held | Weights, GB/s |
|---|---|---|--:|--:|--:|--:|--:|"""
SAMPLING = {"temperature": 0.8, "top_k": 0, "top_p": 0.9}
PEER_TYPES = {"int8": "Q8_0", "int4": "Q4_0"}


@dataclass(frozen=True)
class Shape:
    """Of a Llama whose embedding is also its last product."""

    layers: int
    width: int
    inner: int
    heads: int
    key_heads: int
    vocabulary: int
    experts: int = 0  # With any it is a Mixtral, and `inner` is that of each.
    chosen: int = 0


SHAPES = {
    "tiny": Shape(2, 128, 256, 4, 2, 8192),
    "135m": Shape(30, 576, 1536, 9, 3, 49152),
    "1b": Shape(16, 2048, 8192, 32, 8, 128256),
    "7b": Shape(32, 4096, 14336, 32, 8, 32000),
    "mixture": Shape(16, 2048, 1024, 16, 16, 50304, experts=64, chosen=8),
}


def write_source(shape: Shape, context: int, folder: Path) -> None:
    mixture = (
        {"num_local_experts": shape.experts, "num_experts_per_tok": shape.chosen} if shape.experts else {}
    )
    config = (transformers.MixtralConfig if mixture else transformers.LlamaConfig)(
        vocab_size=shape.vocabulary,
        hidden_size=shape.width,
        intermediate_size=shape.inner,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.key_heads,
        max_position_embeddings=context,
        tie_word_embeddings=True,
        **mixture,
    )
    with torch.device("meta"):  # The library's own initialization takes minutes for a large model.
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float16)
    model.to_empty(device="cpu").tie_weights()

    # Drawing billions of numbers takes minutes, so each matrix is a window on the same noise.
    sizes = [weight.numel() for weight in model.parameters()]
    noise = (
        torch.randn(max(sizes) + len(sizes), generator=torch.Generator().manual_seed(0))
        .mul_(DEVIATION)
        .half()
    )

    def fill(start: int, weight: torch.Tensor) -> None:
        weight.data.view(-1)[:] = noise[start : start + weight.numel()] if weight.ndim > 1 else NORM_GAIN

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, count(), model.parameters()))
    model.save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


def time_tosavk(
    model: tosavk.llm.LanguageModel, shape: Shape, options: argparse.Namespace
) -> dict[str, float]:
    """Tokens a second. Each prompt is new, so that none is found in the cache."""
    model.stop_tokens.clear()
    random = np.random.default_rng(0)

    def speeds(prompt: int, later: int, **sampling: Any) -> list[tosavk.llm.Speed]:
        found = []
        for _ in range(options.repeats + 1):
            tokens = random.integers(shape.vocabulary, size=prompt)
            list(model.generate_tokens(tokens, max_tokens=later, **sampling))
            found.append(model.speed)
        return found[1:]

    rates = {"prompt": statistics.mean(s.prompt_tokens / s.prompt_seconds for s in speeds(PROMPT_TOKENS, 1))}
    tests: dict[str, tuple[int, dict[str, float]]] = {f"decode at {n}": (n, {}) for n in options.depths}
    tests[f"sample at {options.depths[0]}"] = options.depths[0], SAMPLING
    for test, (depth, sampling) in tests.items():
        runs = speeds(depth, options.tokens + 1, **sampling)
        rates[test] = statistics.mean(s.later_tokens / s.later_seconds for s in runs)
    return rates


def write_peer_model(shape: Shape, weights: str, context: int, path: Path) -> None:
    import gguf

    writer, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_block_count(shape.layers)
    writer.add_context_length(context)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.inner)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.key_heads)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_tokenizer_model("none")

    width, keys = shape.width, shape.width // shape.heads * shape.key_heads
    layer: dict[str, tuple[int, ...]] = {
        "attn_q": (width, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
    }
    layer["attn_output"] = width, width
    stack, suffix = ((shape.experts,), "_exps") if shape.experts else ((), "")
    layer |= {f"ffn_{name}{suffix}": (*stack, shape.inner, width) for name in ("gate", "up")}
    layer[f"ffn_down{suffix}"] = *stack, width, shape.inner
    matrices: dict[str, tuple[int, ...]] = {"token_embd": (shape.vocabulary, width)}
    norms = ["output_norm"]
    for index in range(shape.layers):
        matrices |= {f"blk.{index}.{name}": sizes for name, sizes in layer.items()}
        norms += [f"blk.{index}.attn_norm", f"blk.{index}.ffn_norm"]
    codes = gguf.GGMLQuantizationType[PEER_TYPES[weights]]

    @cache
    def quantized(sizes: tuple[int, ...]) -> np.ndarray:
        """A few rows, repeated: llama.cpp shares nothing between equal tensors."""
        rows = gguf.quants.quantize(random.standard_normal((251, sizes[-1]), np.float32) * DEVIATION, codes)
        return np.resize(rows, (*sizes[:-1], rows.shape[1]))

    for name, sizes in matrices.items():
        writer.add_tensor(f"{name}.weight", quantized(sizes), raw_dtype=codes)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.chosen)
        for index in range(shape.layers):
            router = random.standard_normal((shape.experts, width), np.float32) * DEVIATION
            writer.add_tensor(f"blk.{index}.ffn_gate_inp.weight", router)
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_peer(path: Path, options: argparse.Namespace) -> dict[str, float]:
    prefix = Path(os.environ.get("TOSAVK_GGML", Path(__file__).resolve().parent.parent / "build/ggml"))

    def rates(*sizes: object) -> list[float]:
        command = [prefix / "bin/llama-bench", "-m", path, "-ngl", 99, "-fa", 1, "-o", "json", *sizes]
        results = json.loads(subprocess.check_output([*map(str, command), "-r", str(options.repeats)]))
        if "Vulkan" not in results[0]["backends"] or not results[0]["gpu_info"]:
            raise RuntimeError(f"llama-bench ran on {results[0]['backends']}, and on no Vulkan device")
        return [float(result["avg_ts"]) for result in results]

    decoding = rates("-p", 0, "-n", options.tokens, "-d", ",".join(map(str, options.depths)))
    return {"prompt": rates("-p", PROMPT_TOKENS, "-n", 0)[0]} | {
        f"decode at {depth}": rate for depth, rate in zip(options.depths, decoding, strict=True)
    }


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shapes", nargs="*", default=["135m", "1b"], help=f"of {', '.join(SHAPES)}")
    parser.add_argument("--weights", nargs="+", choices=PEER_TYPES, default=list(PEER_TYPES))
    parser.add_argument("--depths", nargs="+", type=int, default=[256, 4096], help="tokens before decoding")
    parser.add_argument("--tokens", type=int, default=128, help="how many to decode")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="tosavk alone")
    parser.add_argument("--profile", action="store_true", help="print each kernel's time to standard error")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the models there, for a later run")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="models to convert at once")
    parser.add_argument("--out", type=Path, default=Path("build/bench-results"), help="for decoding.json")
    options = parser.parse_args()
    options.context = max(PROMPT_TOKENS, max(options.depths) + options.tokens)
    if unknown := set(options.shapes) - set(SHAPES):
        parser.error(f"there is no shape {unknown.pop()}")
    return options


def load(folder: Path, weights: str, options: argparse.Namespace) -> tosavk.llm.LanguageModel:
    return tosavk.llm.load(
        folder / "source", weights=weights, context=options.context, block=PROMPT_TOKENS, cache=folder
    )


def convert(folder: Path, weights: str, options: argparse.Namespace) -> None:
    """Reports the time of a first start, and its most memory besides mapped files."""
    start, peak = time.perf_counter(), 0
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load, folder, weights, options)
        while wait([loading], timeout=0.05).not_done:
            peak = max(peak, int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]))
        loading.result()
    seconds = time.perf_counter() - start
    print(f"{folder.name} in {weights} started in {seconds:.0f} s and {peak / 1e6:.1f} GB", file=sys.stderr)


def prepare(root: Path, options: argparse.Namespace) -> None:
    """Each job has a process of its own, so that none counts another's memory."""
    with ProcessPoolExecutor(options.jobs, max_tasks_per_child=1) as pool:
        sources = {name: root / name / "source" for name in options.shapes}
        writing = {
            pool.submit(write_source, SHAPES[name], options.context, source): name
            for name, source in sources.items()
            if not source.exists()
        }
        jobs = []
        for name, weights in product(options.shapes, [] if options.quick else options.weights):
            if not (path := root / f"{name}-{weights}.gguf").exists():
                jobs.append(pool.submit(write_peer_model, SHAPES[name], weights, options.context, path))
        for written in as_completed(writing):
            written.result()
            jobs += [pool.submit(convert, root / writing[written], w, options) for w in options.weights]
        for job in jobs:
            job.result()


def print_profile(model: tosavk.Model) -> None:
    """With as many tokens in the cache as it holds."""
    words = np.zeros(model.inputs[0].shape, np.int32)
    words[-2] = model.info.variables[0].shape[-2] - len(words)
    times = defaultdict(list)
    for runs in zip(*(model.profile(words) for _ in range(PROFILE_RUNS)), strict=True):
        times[runs[0].family, runs[0].label].append(min(run.gpu_us for run in runs))
    for (family, label), each in sorted(times.items(), key=lambda item: -sum(item[1])):
        print(f"{sum(each):9.1f} us {len(each):4} x {family} {label}", file=sys.stderr)


def measure(name: str, weights: str, root: Path, options: argparse.Namespace) -> list[dict[str, Any]]:
    model = load(root / name, weights, options)
    ours, step = time_tosavk(model, SHAPES[name], options), model._decoder.step
    memory = model.device.peak_memory_bytes / step.plan.constant_bytes
    cache_bytes = sum(np.prod(v.shape) * v.dtype.itemsize for v in step.info.variables)
    weight_bytes = step.plan.constant_bytes - cache_bytes
    if options.profile:
        print_profile(step)
        print_profile(model._decoder.block)
    del model, step
    peer = {} if options.quick else time_peer(root / f"{name}-{weights}.gguf", options)
    for test, rate in ours.items():
        versus = f"{peer[test]:,.0f} | {rate / peer[test]:.2f}" if test in peer else " | "
        stream = "" if test == "prompt" else f"{rate * weight_bytes / 1e9:,.1f}"
        print(
            f"| {name} | {weights} | {test} | {rate:,.0f} | {versus} | {memory:.2f} | {stream} |", flush=True
        )
    return [
        {"shape": name, "weights": weights, "test": test, "tosavk": rate, "peer": peer.get(test)}
        for test, rate in ours.items()
    ]


def main() -> None:
    options = parse()
    with tempfile.TemporaryDirectory() as temporary:
        root = options.keep or Path(temporary)
        root.mkdir(parents=True, exist_ok=True)
        prepare(root, options)
        print(HEADING)
        options.out.mkdir(parents=True, exist_ok=True)
        rows = []
        for name, weights in product(options.shapes, options.weights):
            rows += measure(name, weights, root, options)
            (options.out / "decoding.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
