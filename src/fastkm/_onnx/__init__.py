"""Export of the estimators to ONNX. Only the submodules import skl2onnx and onnx."""
