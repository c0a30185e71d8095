"""Courses: checking a student's file as it is, and grading a class."""
