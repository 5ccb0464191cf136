"""Grading: from a download of submissions to marks, feedback and a class report.

Only a worker process imports torch, and parses or runs a student's code.
"""
