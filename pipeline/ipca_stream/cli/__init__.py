"""The command line: wiring only, one module a command."""
