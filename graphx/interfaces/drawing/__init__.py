"""Pictures of workflows and runs, for `graphx graph` and the web page."""
