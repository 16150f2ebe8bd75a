"""Uses an application as its manual says, and knows nothing of tosavk.

python use.py APPLICATION FOLDER prints its results as JSON. The applications that listen need speech.wav in
the folder, which `record` writes.
"""

import io
import json
import sys
import wave
from pathlib import Path

import numpy as np

FOLDER = Path(sys.argv[2])
RATE = 16000


def picture(size, lines, height):
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", size, "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((8, 6 + 2 * height * row), line, "black", ImageFont.load_default(height))
    file = io.BytesIO()
    image.save(file, "png")
    return file.getvalue()


def speak(text):
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json")))
    chunks = list(voice.synthesize(text, SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)))
    return np.concatenate([chunk.audio_float_array for chunk in chunks]), voice.config.sample_rate


def record():
    pause = np.zeros(RATE)
    parts = [pause]
    for text in "Alexa.", "What is the weather like today?":
        sound, rate = speak(text)
        parts += [np.interp(np.arange(0, len(sound), rate / RATE), np.arange(len(sound)), sound), pause]
    with wave.open(str(FOLDER / "speech.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.concatenate(parts) * 20000).astype("<i2").tobytes())
    return {}


def speech():
    with wave.open(str(FOLDER / "speech.wav")) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2")


def ddddocr():
    from ddddocr import DdddOcr

    reader = DdddOcr(show_ad=False)
    return {"text": [reader.classification(picture((120, 48), [text], 30)) for text in ("7k3m", "b52x8")]}


def rapidocr():
    from rapidocr import RapidOCR

    page = RapidOCR()(picture((480, 160), ["Invoice number 20481", "Total due: 317.50"], 28))
    return {"text": page.txts, "numbers": page.scores}


def piper():
    return {"numbers": speak("Hello there. It works.")[0].tolist()}


def faster_whisper():
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    options = VadOptions(min_silence_duration_ms=300, speech_pad_ms=30)
    return {"spans": get_speech_timestamps(speech().astype("f4") / 32768, options)}


def silero():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    sound = torch.from_numpy(speech().astype("f4") / 32768)
    return {"spans": get_speech_timestamps(sound, load_silero_vad(onnx=True))}


def openwakeword():
    from openwakeword import Model

    frames = Model().predict_clip(str(FOLDER / "speech.wav"))
    peaks = {word: max(float(frame[word]) for frame in frames) for word in frames[0]}
    return {"words": [word for word, peak in peaks.items() if peak > 0.5], "numbers": list(peaks.values())}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
