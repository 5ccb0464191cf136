"""Texts, the one training loop, and its optimizers. Nothing here displays anything."""
