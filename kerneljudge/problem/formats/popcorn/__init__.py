"""GPU MODE's format: a folder with task.yml and reference.py, answered by a submission.py."""
