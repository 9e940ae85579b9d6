"""Speed, memory and quality measurements: `python -m benchmarks --help`."""
