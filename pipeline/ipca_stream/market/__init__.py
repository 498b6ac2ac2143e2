"""Ticks, bars and sessions. Arrays in, arrays out."""
