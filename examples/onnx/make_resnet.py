"""Writes resnet.onnx and labels.txt, for `recognize`, from one of timm's pretrained models."""

import sys
from pathlib import Path

import timm
import torch

name = sys.argv[1] if len(sys.argv) > 1 else "resnet18.a1_in1k"
model = timm.create_model(name, pretrained=True).eval()
torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), "resnet.onnx", input_names=["image"], output_names=["logits"])
classes = timm.data.ImageNetInfo()
Path("labels.txt").write_text("".join(f"{classes.index_to_description(i)}\n" for i in range(1000)), encoding="utf-8")
