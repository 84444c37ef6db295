"""Text as tensors, and pretrained models from Hugging Face."""
