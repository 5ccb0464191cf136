"""The learner's folder, and what a learner calls in a notebook."""
