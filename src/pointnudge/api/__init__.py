"""The jobs that end in a report. The command line only calls these."""
