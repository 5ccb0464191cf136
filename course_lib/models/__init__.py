"""Pretrained checkpoints, and the one loop by which any model writes."""
