"""The lessons, a module each: its Lesson, and its exercises' inputs, hints and known mistakes."""
