"""Users' JSON Schemas (draft 2020-12): their structure, their faults, and values checked against them."""
