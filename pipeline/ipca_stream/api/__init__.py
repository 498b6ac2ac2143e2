"""The library calls that join files to the engine and the research tools."""
