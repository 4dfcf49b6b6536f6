"""What a problem consists of: cases, task.yml, seeds, its reference and helpers."""
