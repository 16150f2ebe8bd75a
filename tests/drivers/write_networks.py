"""Exports the benchmark's networks, and two layers of each model that it decodes with."""

import tempfile
from dataclasses import replace
from pathlib import Path

import tosavk
from tosavk.llm._conversion.convert import convert
from tosavk.llm._generation.decoder import open_program
from tosavk.llm._model_cache import Recipe
from tosavk.llm._request import Request
from tosavk.llm._sources.revisions import resolve_revision

from bench import cases, decoding
from bench.export import Exporter
from bench.staging import export_folder
from examples.cases import CACHE, new_case

CONTEXT = 4224  # That of the benchmark's longest text.

for name in (*cases.FP16_NETWORKS, *cases.FP32_NETWORKS, cases.INT8_NETWORK):
    if not export_folder(cases.Case.parse(name), "tosa").exists():
        Exporter().export(name, "tosa")

for name in ("135m", "1b", "7b"):
    missing = [w for w in decoding.PEER_TYPES if not (CACHE / f"bench/decoding/{name}-{w}").exists()]
    with tempfile.TemporaryDirectory() as source:
        if missing:
            decoding.write_source(replace(decoding.SHAPES[name], layers=2), CONTEXT, Path(source))
        for weights in missing:
            with (
                new_case(f"bench/decoding/{name}-{weights}") as folder,
                tempfile.TemporaryDirectory() as kept,
            ):
                recipe = Recipe(source, resolve_revision(source, None), weights, "float16")
                facts, _ = convert(
                    recipe, Request(CONTEXT, decoding.PROMPT_TOKENS, tosavk.Device()), Path(kept)
                )
                for program, tokens in (("step", 1), ("block", decoding.PROMPT_TOKENS)):
                    open_program(Path(kept), facts, CONTEXT, tokens).save(folder / f"{program}.tosa")
