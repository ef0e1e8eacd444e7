"""What is predicted, the clips that it is predicted from, and how they are stored."""

from mien.corpus.corpus import Corpus
from mien.corpus.task import Target, Task

__all__ = ["Corpus", "Target", "Task"]
