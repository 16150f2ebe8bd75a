"""Trained models, each with an example and with other inputs to judge it by."""

import torch
import transformers

from examples.models import photographs

MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def on_photographs(module):
    images = photographs(MEAN, DEVIATION)
    return module, {"pixel_values": images[:1]}, {"pixel_values": images[5:6]}


def chirp(pitch):
    time = torch.arange(16000) / 16000
    return (time * pitch * (1 + time) * 2 * torch.pi).sin() * (time * 9).sin() + 0.05 * torch.randn(16000)


def t5():
    name = "google-t5/t5-small"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def inputs(text, start):
        given = tokenizer(text, padding="max_length", max_length=20, return_tensors="pt")
        begun = tokenizer(f"<pad> {start}", return_tensors="pt").input_ids[:, :4]
        return {**given, "decoder_input_ids": begun}

    return (
        transformers.AutoModelForSeq2SeqLM.from_pretrained(name),
        inputs("translate English to German: The house is small.", "Das Haus ist"),
        inputs("translate English to French: The ferry left the harbour an hour late.", "Le ferry a quitté"),
    )


def wav2vec2():
    module = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    return module, {"input_values": chirp(200)[None]}, {"input_values": chirp(330)[None]}


def whisper():
    name = "openai/whisper-tiny"
    features = transformers.AutoFeatureExtractor.from_pretrained(name)

    def inputs(pitch, *ids):
        sound = features(chirp(pitch).numpy(), sampling_rate=16000, return_tensors="pt")
        return {**sound, "decoder_input_ids": torch.tensor([ids])}

    module = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    return module, inputs(200, 50258, 50259, 50359, 50363), inputs(330, 50258, 50261, 50358, 50364)


TRAINED = {
    "detr": lambda: on_photographs(
        transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    ),
    "dinov2": lambda: on_photographs(transformers.AutoModel.from_pretrained("facebook/dinov2-small")),
    "t5": t5,
    "wav2vec2": wav2vec2,
    "whisper": whisper,
}
