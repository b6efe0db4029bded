"""The contracts between layers and with users. Imports nothing else of GraphX."""
