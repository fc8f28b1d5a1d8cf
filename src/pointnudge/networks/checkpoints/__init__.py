"""Weights files: ours, the shipped ones, and those of published networks."""
