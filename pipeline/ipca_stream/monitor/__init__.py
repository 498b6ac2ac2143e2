"""Metrics, the live page and the report."""
