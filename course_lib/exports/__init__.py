"""The course, written out for other systems."""
