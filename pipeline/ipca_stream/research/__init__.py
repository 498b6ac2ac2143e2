"""Tools for studying a data set."""
