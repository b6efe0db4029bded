"""Compiler, IR and engine. No I/O, clock or randomness."""
