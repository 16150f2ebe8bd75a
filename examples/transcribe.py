"""Transcribes 30 s of English: `python transcribe.py MONO_16_KHZ.wav`. Needs tosavk[llm] and SciPy."""

import sys

import torch
import tosavk
import transformers as hf
from scipy.io import wavfile


class Step(torch.nn.Module):
    def __init__(self, whisper: torch.nn.Module) -> None:
        super().__init__()
        self.whisper = whisper
        for i in range(8):  # The keys and values of four layers. Updating them makes them variables.
            self.register_buffer(f"rows{i}", torch.zeros(1, 6, 448, 64))

    def forward(self, token: torch.Tensor, position: torch.Tensor, heard: torch.Tensor) -> torch.Tensor:
        own, rows = hf.StaticCache(self.whisper.config, 448), self.buffers(recurse=False)
        for layer in own.layers:
            layer.keys, layer.values, layer.cumulative_length = next(rows), next(rows), position.clone()
            layer.is_initialized, layer.device = True, "cpu"
        cache = hf.EncoderDecoderCache(own, hf.DynamicCache())
        return self.whisper(decoder_input_ids=token, encoder_outputs=(heard,), cache=cache).logits.argmax()


whisper = hf.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
processor = hf.AutoProcessor.from_pretrained("openai/whisper-tiny", language="en", task="transcribe")
rate, samples = wavfile.read(sys.argv[1])
features = processor(samples / 32768, sampling_rate=rate, return_tensors="pt").input_features
(heard,) = tosavk.compile(whisper.model.encoder, features).submit(features).wait()
decoder = tosavk.compile(Step(whisper), (torch.tensor([[0]]), torch.tensor(0), torch.tensor(heard.numpy())))

tokens = processor.tokenizer.prefix_tokens
for position, token in enumerate(tokens):
    best = int(decoder.run(torch.tensor([[token]]), torch.tensor(position), heard)[0])
    if position == len(tokens) - 1 < 447 and best != processor.tokenizer.eos_token_id:
        tokens.append(best)
print(processor.decode(tokens, skip_special_tokens=True).strip())
