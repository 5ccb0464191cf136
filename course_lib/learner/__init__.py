"""The learner's folder: saving and loading parts, progress, start and update."""
