"""Users' JSON Schemas (draft 2020-12), which describe the fields of `inputs`, `state` and `output`.

A schema passes through three files. `structure` turns its short forms into JSON Schema, and finds its parts and
references. `problems` refuses it before a run if it is unusable, so other code takes it as valid. `validation`
checks values against it, with jsonschema-rs. `core/fields.py` does that for all of a node's fields at once.
"""
