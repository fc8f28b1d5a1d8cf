"""The ways in which data sets are laid out on disk. Each one lists its clouds as a `Source`."""
