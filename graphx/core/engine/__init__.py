"""The function from run state and input to events and orders."""
