"""Generates text with a Hugging Face causal language model.

model = tosavk.llm.load("HuggingFaceTB/SmolLM2-135M-Instruct", weights="int8")
for text in model.chat([{"role": "user", "content": "What is Vulkan?"}]):
    print(text, end="")
"""

from ._generation.generation import Speed
from ._loading import load
from ._model import LanguageModel

__all__ = ["LanguageModel", "Speed", "load"]
