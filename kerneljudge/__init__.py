"""kerneljudge checks and times GPU-kernel submissions from outside their process."""

__version__ = "0.1.0"
