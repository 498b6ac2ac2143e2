"""The factor model. Arrays in, arrays out."""
