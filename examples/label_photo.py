"""Labels a photograph with ResNet-18: `python label_photo.py PHOTO`. Needs tosavk[torch] and timm."""

import sys

import timm
import tosavk
from PIL import Image, ImageOps

network = timm.create_model("resnet18.a1_in1k", pretrained=True)
prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
photo = prepare(ImageOps.exif_transpose(Image.open(sys.argv[1])).convert("RGB"))[None]

tosavk.export(network, photo, "resnet18.tosa", dtype="float16")
(logits,) = tosavk.load("resnet18.tosa").run(photo.half())

labels = timm.data.ImageNetInfo()
for index in logits[0].argsort()[::-1][:3]:
    print(f"{logits[0, index]:5.1f}  {labels.index_to_description(index)}")
