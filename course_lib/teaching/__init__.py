"""For those who write and teach the course: building its notebooks."""
