"""Embeds each line of a corpus with MiniLM, on every GPU of a Ray cluster: `python embed.py TEXTS OUTPUT`.

Start each node with `ray start --num-gpus N`, whoever made its GPUs. The output is a folder of Parquet files.
Each node needs tosavk, and requirements.txt from this folder.
"""

import sys

import numpy as np
import ray
import tosavk
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

NAME = "Xenova/all-MiniLM-L6-v2"


class Embedder:
    def __init__(self) -> None:
        # Ray numbers a node's GPUs, and gives each actor one. A node with none uses its software driver.
        devices = [device for device in tosavk.devices() if device.type != "software"] or tosavk.devices()
        device = devices[int(ray.get_gpu_ids()[0]) % len(devices)]
        self.model = tosavk.load(hf_hub_download(NAME, "onnx/model.onnx"), device.index)
        self.tokenizer = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(256)

    def __call__(self, batch: dict[str, NDArray[np.generic]]) -> dict[str, NDArray[np.generic]]:
        tokens = self.tokenizer.encode_batch(batch["text"].tolist())
        ids, mask = np.array([row.ids for row in tokens]), np.array([row.attention_mask for row in tokens])
        (states,) = self.model.run(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
        vectors = np.einsum("btc,bt->bc", states, mask.astype(np.float32))
        return batch | {"embedding": vectors / np.linalg.norm(vectors, axis=1, keepdims=True)}


ray.init(ignore_reinit_error=True)
actors = ray.data.ActorPoolStrategy(size=int(ray.cluster_resources()["GPU"]))
texts = ray.data.read_text(sys.argv[1])
embedded = texts.map_batches(Embedder, batch_size=32, num_cpus=0, num_gpus=1, compute=actors)
embedded.write_parquet(sys.argv[2])
