"""Ranks sentences by meaning with MiniLM: `python rank_sentences.py QUERY SENTENCE...`.

Needs tosavk[torch] and transformers.
"""

import sys

import numpy as np
import tosavk
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
texts = sys.argv[1:]
tokens = AutoTokenizer.from_pretrained(NAME)(texts, padding=True, truncation=True, return_tensors="pt")

model = tosavk.compile(AutoModel.from_pretrained(NAME, add_pooling_layer=False), tokens)
(states,) = model.run(**tokens)

vectors = (states * tokens.attention_mask.numpy()[..., None]).sum(axis=1)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
for score, sentence in sorted(zip(vectors[1:] @ vectors[0], texts[1:], strict=True), reverse=True):
    print(f"{score:5.2f}  {sentence}")
