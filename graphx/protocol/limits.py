"""Every stated limit. docs/limits.md explains them."""

MB = 1024 * 1024

FILE_BYTES = 16 * MB
VALUE_BYTES = 8 * MB
MCP_MESSAGE_BYTES = 32 * MB
LOG_TAIL_BYTES = 16 * 1024
NESTING = 64
NODES = 100_000
MAP_ITEMS = 100_000
PARALLEL = 1_000
DURATION_SECONDS = 3650 * 86400
# Values in one YAML or JSON file, with its aliases expanded.
DOCUMENT_VALUES = 2_000_000
