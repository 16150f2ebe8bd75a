"""Writes small_llama/, which lets the short lane decode with no PyTorch:

./dev python examples/requirements.txt -m tests.llm.write_small_llama
"""

import json
import shutil
import tempfile
from pathlib import Path

import tosavk

from tests.llm.seeded import PROMPT, greedy_tokens, write_model

out = Path(__file__).with_name("small_llama")
shutil.rmtree(out, ignore_errors=True)
out.mkdir()
with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as cache:
    sizes = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 8}
    module = write_model("llama", source, **sizes, initializer_range=0.6, tie_word_embeddings=False)
    prompt = tosavk.llm.load(source, context=96, block=16, cache=cache).tokenizer(PROMPT).input_ids
    for path in Path(cache).glob("models/*/*.tosa*"):
        shutil.copy(path, out)
(out / "pytorch.json").write_text(
    json.dumps({"prompt": prompt, "greedy": greedy_tokens(module, prompt, 75)}) + "\n"
)
