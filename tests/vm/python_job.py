"""What python_checks.py runs in its guest."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import tosavk
import tosavk.ort
from tosavk.llm._generation.decoder import Decoder
from tosavk.llm._model_cache import Facts

minilm = tosavk.load("minilm.onnx", "virtio")
tosavk.ort.register()
providers = [(tosavk.ort.get_ep_name(), {"device": "virtio"})]
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onnxruntime.InferenceSession("minilm.onnx", options, providers, enable_fallback=0)
for file in Path().glob("sentence_*.npz"):
    inputs = dict(np.load(file))
    np.save(f"/out/{file.stem.replace('sentence', 'directly')}", minilm.run(**inputs)[0])
    np.save(f"/out/{file.stem.replace('sentence', 'onnxruntime')}", session.run(None, inputs)[0])

# The default device is the guest's, too.
np.save("/out/floats", tosavk.load("model.tosa").run(np.load("floats.npy"))[0])

llama = Path("llama")
prompt, _ = json.loads((llama / "pytorch.json").read_text()).values()
model = tosavk.llm.LanguageModel(Decoder(llama, Facts.read(llama), 96, 16, tosavk.Device()), None, [], 256)
counts = minilm.compile_counts
tokens = list(model.generate_tokens(prompt, max_tokens=32))
facts = {"classes": counts.classes, "evaluations": counts.evaluations, "tokens": tokens}
Path("/out/facts.json").write_text(json.dumps(facts))
