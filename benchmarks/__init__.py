"""The project's measurements: `python -m benchmarks SUITE`. See `benchmarks/suite.py`."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
