"""The usual names of tracked git hooks and of their managers' settings, as in a `.gitignore`."""

HOOK_FILES = """
    pre-commit prepare-commit-msg commit-msg pre-push .husky/ .githooks/ .git-hooks/ .huskyrc* husky.config.*
    .lefthook/ lefthook.* .lefthook.* .lintstagedrc* lint-staged.config.* .pre-commit-config.y*ml
    .commitlintrc* commitlint.config.* .simple-git-hooks.* .overcommit.yml
"""
