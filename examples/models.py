"""Real models with real inputs, each as a module that takes and returns plain tensors."""

from collections.abc import Callable
from dataclasses import dataclass, field

import timm
import torch
import torchvision
import transformers
from matplotlib import cbook, pyplot
from sklearn.datasets import load_sample_images


@dataclass
class Model:
    module: torch.nn.Module
    inputs: tuple[torch.Tensor, ...]
    calibration: list[torch.Tensor] = field(default_factory=list)


def photographs(mean: float | list[float], deviation: float | list[float]) -> torch.Tensor:
    """Five 224x224 crops of each of three photographs. The first is the middle of a portrait."""
    transforms = torchvision.transforms.functional
    portrait = pyplot.imread(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    crops: list[torch.Tensor] = []
    for photograph in (portrait, *load_sample_images().images):
        image = transforms.resize(transforms.to_tensor(photograph.copy()), 256)
        crops += reversed(transforms.five_crop(transforms.normalize(image, mean, deviation), 224))
    return torch.stack(crops)


def classifier(module: torch.nn.Module) -> Model:
    images = photographs(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    return Model(module.eval(), (images[:1],), list(images.split(1)))


def resnet18() -> Model:
    return classifier(timm.create_model("resnet18.a1_in1k", pretrained=True))


def resnet50() -> Model:
    return classifier(timm.create_model("resnet50.a1_in1k", pretrained=True))


def mobilenetv2() -> Model:
    """Seeded weights, and batch norm set from the photographs so that every layer is well scaled."""
    torch.manual_seed(0)
    module = torchvision.models.mobilenet_v2()
    model = classifier(module)
    torch.optim.swa_utils.update_bn([torch.cat(model.calibration)], module)
    return model


class Encoder(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        tokens: torch.Tensor = self.model(input_ids, attention_mask).last_hidden_state
        return tokens


def minilm(sentences: int = 2) -> Model:
    """The first sentence is padded; the second fills all 32 tokens."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    text = [
        "A graphics card can run a neural network.",
        "The ferry left the harbour an hour late, because a storm had torn two fishing boats from "
        "their moorings during the night and the pilots were busy towing them back to the quay.",
    ]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(
        text[:sentences], padding="max_length", truncation=True, max_length=32, return_tensors="pt"
    )
    return Model(Encoder(name).eval(), (tokens.input_ids, tokens.attention_mask))


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(x).logits
        return logits


def vit() -> Model:
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Model(Logits(model).eval(), (photographs(0.5, 0.5)[:1],))


def distilgpt2() -> Model:
    name = "distilbert/distilgpt2"
    text = "The ferry left the harbour an hour late, because a storm had torn two fishing boats from their"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False)
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt")
    return Model(Logits(model).eval(), (tokens.input_ids,))


MODELS: dict[str, Callable[[], Model]] = {
    "resnet18": resnet18,
    "resnet50": resnet50,
    "minilm": lambda: minilm(sentences=1),
    "minilm-pair": minilm,
    "mobilenetv2": mobilenetv2,
    "vit": vit,
    "distilgpt2": distilgpt2,
}
