"""Facts that the lessons and the commands both state."""

MODEL = "HuggingFaceTB/SmolLM2-135M"
MODEL_SIZE = "about 270 MB"
