"""The public home of a pretrained model's writer."""

from course_lib.models.writer import Writer

__all__ = ["Writer"]
