"""Quantized weights: the class, `quantize`, and the readers of checkpoint formats."""
