"""What GraphX calls."""
