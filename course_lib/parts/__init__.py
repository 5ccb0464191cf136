"""A learner's parts: capturing one from a notebook, judging it fairly, and saving it."""
