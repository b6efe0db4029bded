"""From the data of a workflow file to the IR, with every problem reported at once."""
