"""Tick files in, residual files out."""
