"""Runs the given file of MiniLM at three shapes, directly and inside ONNX Runtime."""

import sys

import onnxruntime
import tosavk
import tosavk.ort

from tests.onnx.graphs import oracle
from tests.onnx.published_checks import distance, sentences

(_, file) = sys.argv
model = tosavk.load(file)
tosavk.ort.register()
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
providers = [(tosavk.ort.get_ep_name(), {"device": model.device.info.name, "log": "stderr"})]
session = onnxruntime.InferenceSession(file, options, providers, enable_fallback=0)
for inputs in sentences():
    expected = oracle(file, inputs)
    errors = distance(model.run(**inputs), expected), distance(session.run(None, inputs), expected)
    print(inputs["input_ids"].shape, errors)
    assert max(errors) < 1e-4
