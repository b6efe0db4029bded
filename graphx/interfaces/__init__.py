"""What calls GraphX."""
