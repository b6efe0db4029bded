"""How runs are put into words and pictures, for every interface that people read."""
