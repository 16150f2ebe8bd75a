"""Writes small_llama/, which lets the short lane decode with no PyTorch:

./dev python examples/requirements.txt -m tests.llm.write_small_llama
"""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import tosavk
from tosavk.llm._model_cache import GRAPH_FILE, WEIGHTS_FILE, Facts

from tests.llm.seeded import PROMPT, greedy_tokens, write_model

out = Path(__file__).with_name("small_llama")
shutil.rmtree(out, ignore_errors=True)
out.mkdir()
with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as cache:
    sizes = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 8}
    module = write_model("llama", source, **sizes, initializer_range=0.6, tie_word_embeddings=False)
    prompt = tosavk.llm.load(source, context=96, block=16, cache=cache).tokenizer(PROMPT).input_ids
    (kept,) = Path(cache).glob("models/*")
    for name in GRAPH_FILE, WEIGHTS_FILE:
        shutil.copyfile(kept / name, out / name)
    replace(Facts.read(kept), source="", revision="").write(out)
(out / "pytorch.json").write_text(
    json.dumps({"prompt": prompt, "greedy": greedy_tokens(module, prompt, 75)}) + "\n"
)
