"""torchvision's detectors, seeded and small, whose shapes depend on what they find."""

import numpy as np
import onnxruntime
import pytest
import torch
import tosavk
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

pytestmark = pytest.mark.full


def two_stage(kind):
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    limits = {"rpn_pre_nms_top_n_test": 100, "rpn_post_nms_top_n_test": 30, "box_detections_per_img": 8}
    return kind(backbone, num_classes=4, min_size=96, max_size=128, **limits), (3, 96, 128)


def ssdlite():
    limits = {"detections_per_img": 20, "topk_candidates": 50}
    model = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4, **limits)
    # With the initial statistics its features vanish, and all scores tie.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.head(list(model.backbone(torch.rand(4, 3, 320, 320) * 2 - 1).values()))
    return model, (3, 320, 320)


DETECTORS = {
    "SSDLite": ssdlite,
    "Faster R-CNN": lambda: two_stage(detection.FasterRCNN),
    "Mask R-CNN": lambda: two_stage(detection.MaskRCNN),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_agrees_with_onnx_runtime(name, tmp_path):
    torch.manual_seed(0)
    module, shape = DETECTORS[name]()
    path = tmp_path / "model.onnx"
    torch.onnx.export(
        module.eval(), ([torch.rand(shape)],), path, input_names=["image"], opset_version=17, dynamo=False
    )
    model, oracle = tosavk.load(path), onnxruntime.InferenceSession(path)
    for _ in range(2):
        image = torch.rand(shape).numpy()
        for ours, theirs in zip(model.run(image), oracle.run(None, {"image": image}), strict=True):
            assert len(theirs) > 1
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max(), strict=True)
