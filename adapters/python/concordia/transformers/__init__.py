"""Generation and training with Transformers that carry on after a crash. docs/transformers.md is
the manual."""

from concordia.transformers._generate import resumable
from concordia.transformers._shelf import forget
from concordia.transformers._training import Training

__all__ = ["Training", "forget", "resumable"]
