"""Grading: from a download of submissions to marks, feedback and a class report.

Only `worker` imports torch, and only a worker process parses or runs a student's code.
"""
