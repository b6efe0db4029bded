"""Every stated limit. docs/limits.md explains them."""

MB = 1024 * 1024

FILE_BYTES = 16 * MB
VALUE_BYTES = 8 * MB
MCP_MESSAGE_BYTES = 32 * MB
LOG_TAIL_BYTES = 16 * 1024
# One answer or piece of guidance. A new attempt's prompt repeats them all.
TELL_BYTES = 64 * 1024
NESTING = 64
NODES = 100_000
MAP_ITEMS = 100_000
# In one run, with every item, round and step counted.
INSTANCES = 500_000
ID_CHARACTERS = 128
# How often an agent is asked to repair an answer, and how often a lost execution runs again.
REPAIRS = 2
LOSSES = 10
# What an agent may give `ask_user`.
QUESTION_CHARACTERS = 4_000
QUESTION_CHOICES = 20
CHOICE_CHARACTERS = 200
# What an approval may offer for one field, from a template.
APPROVAL_CHOICES = 1_000
# The message of a notification.
NOTICE_CHARACTERS = 4_000
# How often the files may change under one guarded step's checks before it waits for a person.
UPSETS = 5
# The merges that land together.
BATCHED_MERGES = 64
# Names of verifiers' reports that a run remembers, and hands on to the next run in its workspace.
REPORT_NAMES = 200
PARALLEL = 1_000
DURATION_SECONDS = 3650 * 86400
# The most tokens that `resume` can set as a budget.
BUDGET_TOKENS = 10**15
# The range of a budget in dollars.
LEAST_USD = 0.0001
BUDGET_USD = 1_000_000_000
# Values in one YAML or JSON file, with its aliases expanded.
DOCUMENT_VALUES = 2_000_000
# Problems reported for one workflow.
PROBLEMS = 500

# Within one `{{ }}`, `{% %}` or bare expression, and within a whole template.
EXPRESSION_TOKENS = 5_000
TEMPLATE_TOKENS = 200_000
RENDERED_CHARACTERS = 16 * MB
# An operation costs one step, and one more for each 50 characters of the values that it goes through.
EXPRESSION_STEPS = 5_000_000
INTEGER_BITS = 1_000
# Checking a value may take this many steps, and two more for each byte of the value.
SCHEMA_STEPS = 200_000
SCHEMA_PARTS = 10_000
SHOWN_FAULTS = 20
LOG_BYTES = 2048 * MB
# A larger artifact gets no copy, so a later node's change to it cannot be taken back.
ARTIFACT_VERSION_BYTES = 64 * MB
# Ignored files that are saved from a worktree before it is removed.
SAVED_IGNORED_BYTES = 256 * MB
# Ignored files that an attempt could destroy: the smallest go into a snapshot, and the rest are copied.
HASHED_IGNORED_BYTES = 32 * MB
COPIED_IGNORED_BYTES = 16 * 1024 * MB
# What those copies must leave free on the disk.
SPARE_DISK_BYTES = 256 * MB
# A new file that is larger is named when a run starts.
LARGE_FILE_BYTES = 100 * MB
# The removed checkouts whose untouched files are kept for later ones, in all of a home.
POOLED_CHECKOUTS = 8
POOLED_BYTES = 8 * 1024 * MB
STOP_GRACE_SECONDS = 2.0
CLEANUP_SECONDS = 10.0
# For one question to a git remote or to GitHub, and for a push with its hook.
REMOTE_SECONDS = 60.0
PUSH_SECONDS = 3600.0
# For each try to install an agent's npm packages again for a merge.
INSTALL_SECONDS = 900.0
# The search for secrets before a push unpacks this much, and this many times the size of the files.
UNPACKED_BYTES = 1024 * MB
UNPACKED_RATIO = 100
# Each layer counts, so a `.tar.gz` has two.
ARCHIVE_DEPTH = 16
# About 600,000 names.
ZIP_INDEX_BYTES = 64 * MB
# GitHub allows 65,536 characters, and Linux 128 KiB for one argument.
PULL_REQUEST_BYTES = 63 * 1024
# For an ACP agent to start and open a session, which may include its download by `npx`; and to cancel a turn.
ACP_START_SECONDS = 120.0
ACP_CANCEL_SECONDS = 3.0
# Codex's own limit on one message, and how much of `files` is put into it.
CODEX_PROMPT_CHARACTERS = 1024 * 1024
CODEX_INLINE_BYTES = 256 * 1024
# A workflow with its prompt files, agent sets and sub-workflows written out.
WORKFLOW_CHARACTERS = 64 * MB
BLOCK_DEPTH = 24
INCLUDE_DEPTH = 16
# MCP results, as JSON. Codex drops the middle of one over 48 kB, and code mode may print a page twice.
MCP_PROGRESS_BYTES = 1_900
MCP_PAGE_BYTES = 20_000
# A larger prompt, with its schema, would not reach a controller's task whole, so the host dispatches it.
MCP_CONTRACT_BYTES = 36_000
# Codex gives up on a tool after 300 s.
MCP_WAIT_SECONDS = 280.0
# A run's picture is folded to the nodes nearest the work if its workflow has more nodes and arrows than this.
PICTURE_PARTS = 400
# The web page: rows in a page of a list, cards for one run, and how much of a diff or a log it gets at once.
PAGE_ROWS = 50
PAGE_CARDS = 20
PAGE_DIFF_CHARACTERS = 2 * MB
PAGE_LOG_BYTES = 256 * 1024
# The artifacts that it lists, and the largest that it shows.
PAGE_ARTIFACTS = 1_000
PAGE_ARTIFACT_BYTES = 8 * MB
# The workflows and the workspaces that it offers as filters, and how much of a run's inputs its list shows.
PAGE_FACETS = 500
LISTED_INPUT_CHARACTERS = 200
# A search of runs looks at this much of each input.
SEARCHED_INPUT_CHARACTERS = 256 * 1024

# How long an MCP call or a request of the page waits for one process to let go of the store or of a run.
SERVER_LOCK_SECONDS = 10.0

# Of a block's ended rounds, items or steps, a run's tree reads this many of the worst and of the latest.
OUTLINE_SCOPES = 11
# A report that does not list every node has the latest remarks of each sort, up to this many.
OUTLINE_REMARKS = 100
# The results of more items than this never fit a page's entry for their map, so they are not read for it.
LISTED_ITEMS = 60

# The ports in a row that a worktree has to itself.
WORKTREE_PORTS = 10
# The folders of the user's checkout that are watched for one verifier. Editors need inotify's watches too.
WATCHED_FOLDERS = 8192

# How long a signer may take over a receipt, as when its key waits for a touch.
SIGNING_SECONDS = 30

# File times advance with the kernel's tick, so they lag the clock: by this many seconds as a rule, and at most.
# Use the first where to allow too much is unsafe, and the second where to allow too little is.
USUAL_FILE_TIME_LAG = 0.004
LONGEST_FILE_TIME_LAG = 0.02
