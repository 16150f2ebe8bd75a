"""What a user would pick instead on Vulkan: ncnn, and ONNX Runtime's WebGPU provider, with their defaults."""

import ctypes
import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bench.cases import Case
from bench.operands import Array, network_inputs
from bench.staging import export_folder
from bench.worker import Json, serve, time_calls

Call = Callable[[], Array]


def _onnx_runtime(case: Case) -> tuple[Call, str]:
    import onnxruntime

    provider = "WebGpuExecutionProvider"
    model = export_folder(case, "ort") / "model.onnx"
    session = onnxruntime.InferenceSession(model, providers=[provider], enable_fallback=False)
    if provider not in session.get_providers():
        raise RuntimeError(f"ONNX Runtime could not start its {provider}")
    feed = {port.name: array for port, array in zip(session.get_inputs(), network_inputs(case), strict=True)}
    return lambda: session.run(None, feed)[0], f"ONNX Runtime {onnxruntime.__version__}"


def _ncnn(case: Case) -> tuple[Call, str]:
    import ncnn

    if not ncnn.get_gpu_count():
        raise RuntimeError("ncnn finds no Vulkan device")
    net, folder = ncnn.Net(), export_folder(case, "ncnn")
    net.opt.use_vulkan_compute = True
    if net.load_param(str(folder / "model.ncnn.param")) or net.load_model(str(folder / "model.ncnn.bin")):
        raise RuntimeError("ncnn cannot load what its converter wrote")
    arrays = network_inputs(replace(case, dtype="fp32"))

    def call() -> Array:
        with net.create_extractor() as extractor:
            for index, array in enumerate(arrays):
                extractor.input(f"in{index}", ncnn.Mat(array, batch_index=0))
            status, result = extractor.extract("out0")
            if status:
                raise RuntimeError(f"ncnn failed with status {status}")
            return np.array(result.numpy(batch_index=0))

    return call, f"ncnn {ncnn.__version__} on {ncnn.get_gpu_info(ncnn.get_default_gpu_index()).device_name()}"


class Peer:
    def load(self, case: str, peer: str, output: str) -> Json:
        self._call, version = {"ort": _onnx_runtime, "ncnn": _ncnn}[peer](Case.parse(case))
        np.save(output, self._call().ravel())
        return {"version": version}

    def time(self, seconds: float) -> Json:
        return time_calls(self._call, seconds)


if __name__ == "__main__":
    if loader := os.environ.get("TOSAVK_VULKAN_LOADER"):
        ctypes.CDLL(loader)  # Both ask for it by name, and so get the one that tosavk has.
    serve(Peer())
