"""Run folders and output files."""
