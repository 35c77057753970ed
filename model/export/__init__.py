"""`clipserve export-model`: writes a model for ONNX Runtime, transformers or open_clip."""
