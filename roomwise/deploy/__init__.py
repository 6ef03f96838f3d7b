"""Export of a controller that runs on numpy and onnxruntime alone."""
