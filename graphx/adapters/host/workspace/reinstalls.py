"""Giving a merge's checkout a clean install of the npm packages that agents installed or its manifests list.

npm records no hashes of files, and their times cannot tell an install or a `postinstall` script from an edit
right beside it. So the package manager runs again, and its files take the place of those from agents' turns.
"""

import filecmp
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from glob import glob
from subprocess import TimeoutExpired

from msgspec import DecodeError, json

from graphx.adapters.host.workspace.checkouts import delete_folder
from graphx.adapters.host.workspace.dependencies import files_in, is_in_package
from graphx.adapters.host.workspace.disk import parents, shown
from graphx.adapters.host.workspace.git import end_program, start_program
from graphx.adapters.host.workspace.repository import Repository
from graphx.protocol.limits import INSTALL_SECONDS

_MODULES = b"node_modules"
_NPM = "npm install --no-save --include=dev --prefer-offline --no-audit --no-fund --no-update-notifier"
_PNPM = "pnpm install --no-frozen-lockfile --prefer-offline --config.confirmModulesPurge=false"
_YARN = "yarn install --prefer-offline --non-interactive"
_BUN = "bun install --force"
NPM_MANIFEST = re.compile(
    rb"(^|/)(package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-\w+\.yaml|(yarn|bun)\.lockb?)$"
)
_SAYS_WHAT_TO_INSTALL = re.compile(r"[dD]ependencies|^(overrides|resolutions|workspaces|pnpm)$")
_NPM_TRIES = (_NPM, f"{_NPM} --legacy-peer-deps", f"{_NPM} --legacy-peer-deps --ignore-scripts")
# By what each package manager leaves in a project. The agent may have needed the options of a later try.
_INSTALLS = {
    b"node_modules/.package-lock.json": _NPM_TRIES,
    b"node_modules/.modules.yaml": (_PNPM, f"{_PNPM} --ignore-scripts"),
    b"node_modules/.yarn-integrity": (_YARN, f"{_YARN} --ignore-engines --ignore-scripts"),
    b"node_modules/.yarn-state.yml": ("yarn install", "yarn install --mode=skip-build"),
    b"bun.lock*": (_BUN, f"{_BUN} --ignore-scripts"),
}


def asked_for(path: bytes, content: bytes) -> object:
    """What a manifest or lock file says to install."""
    if os.path.basename(path) == b"package.json":
        with suppress(DecodeError, UnicodeDecodeError):
            keys = json.decode(content, type=dict[str, object])
            return {key: value for key, value in keys.items() if value and _SAYS_WHAT_TO_INSTALL.search(key)}
    return content


class Reinstall:
    """`folders` are the dependency folders of the `checkout`. What is run writes to `log`."""

    def __init__(
        self, checkout: Repository, folders: Collection[bytes], environment: Mapping[str, str], log: str
    ) -> None:
        self._root, self._aside = checkout.root + b"/", checkout.directory + b"/graphx-packages/"
        self._folders = [folder for folder in folders if os.path.basename(folder) == _MODULES]
        self._environment, self._log = environment, log

    def replace(self, written: Collection[bytes]) -> list[bytes]:
        """Put a clean install in place of the files `written`, and return those that it does not bear out.

        If there can be none, the checkout goes without them, and its set-up and its checks decide.
        """
        projects = {folder: self._project_of(folder) for folder in self._folders}
        touched = {above for path in written for above in parents(path) if above in projects}
        differences: list[bytes] = []
        for project, tries in sorted(filter(None, {projects[folder] for folder in touched})):
            folders = [folder for folder in projects if projects[folder] == (project, tries)]
            for folder in folders:
                os.makedirs(os.path.dirname(self._aside + folder), exist_ok=True)
                os.rename(self._root + folder, self._aside + folder)
            if any(self._install(project, command, folders) for command in tries):
                differences += (path for folder in folders for path in self._differences(folder, written))
            else:
                differences.append(self._not_installed(project, tries))
            for folder in folders:
                self._bring_back(folder, written)
            delete_folder(self._aside[:-1])
        return differences

    def follow(self, manifests: Collection[bytes]) -> list[str]:
        """Bring the folders in line with these changed manifests, and name the packages that went.

        It installs over what is there, which fetches only what is missing and leaves the user's patches.
        """
        projects = {folder: self._project_of(folder) for folder in self._folders}
        for folder in projects:
            # Before version 7, npm left no marker.
            if os.path.exists(self._root + (prefix := folder.removesuffix(_MODULES)) + b"package.json"):
                projects[folder] = projects[folder] or (prefix, _NPM_TRIES)
        gone: list[bytes] = []
        for project, tries in sorted(filter(None, set(projects.values()))):
            if not any(path.startswith(project) for path in manifests):
                continue
            folders = [folder for folder in projects if projects[folder] == (project, tries)]
            had = self._packages_in(folders)
            if any(self._install(project, command, []) for command in tries):
                gone += sorted(had - self._packages_in(folders))
                continue
            # Any of them may be one that was dropped.
            for folder in folders:
                delete_folder(self._root + folder)
            gone.append(self._not_installed(project, tries))
        return list(map(shown, gone))

    def _packages_in(self, folders: list[bytes]) -> set[bytes]:
        return {
            folder + b"/" + name
            for folder in folders
            for pattern in (b"[!@.]*", b"@*/*")
            for name in glob(pattern, root_dir=self._root + folder)
        }

    def _not_installed(self, project: bytes, tries: tuple[str, ...]) -> bytes:
        why = f"(packages that `{' '.join(tries[0].split()[:2])}` could not install again; see {self._log})"
        return project + _MODULES + b"/" + os.fsencode(why)

    def _project_of(self, folder: bytes) -> tuple[bytes, tuple[str, ...]] | None:
        """The prefix of the project that installs it, and how. In a monorepo that is the top."""
        for prefix in sorted((b"", *(each + b"/" for each in parents(folder))), key=len, reverse=True):
            found = [
                (os.lstat(self._root + prefix + name).st_mtime_ns, tries)
                for pattern, tries in _INSTALLS.items()
                for name in glob(pattern, root_dir=self._root + prefix)
            ]
            if found:
                return prefix, max(found)[1]
        return None

    def _install(self, project: bytes, command: str, folders: list[bytes]) -> bool:
        program, *arguments = command.split()
        variables = {**self._environment, "PWD": os.fsdecode(self._root + project).rstrip("/")}
        with open(self._log, "ab") as log:
            log.write(f"$ {command}\n".encode())
            log.flush()
            try:
                process = start_program(arguments, self._root + project, variables, output=log, program=program)
                try:
                    if not process.wait(INSTALL_SECONDS):
                        return True
                finally:
                    end_program(process)
            except FileNotFoundError:
                log.write(f"{program} is not on PATH\n".encode())
            except TimeoutExpired:
                log.write(f"{program} did not end in {INSTALL_SECONDS:g} seconds\n".encode())
        for folder in folders:
            delete_folder(self._root + folder)
        return False

    def _differences(self, folder: bytes, written: Collection[bytes]) -> Iterator[bytes]:
        old, new = files_in(self._aside[:-1], folder), files_in(self._root[:-1], folder)
        for path in sorted(filter(is_in_package, old.keys() | new.keys())):
            if path not in old or (path in written and (path not in new or not self._is_same(path))):
                yield path

    def _is_same(self, path: bytes) -> bool:
        both = self._aside + path, self._root + path
        return any(map(os.path.islink, both)) or filecmp.cmp(*both, shallow=False)

    def _bring_back(self, folder: bytes, written: Collection[bytes]) -> None:
        """The rest is the user's and the commands', with any patches of theirs."""
        top = os.path.realpath(self._root) + b"/"
        for place, folders, files in os.walk(self._aside + folder):
            inner = place.removeprefix(self._aside)
            # A link of the new install may lead to the project's own code.
            if os.path.realpath(top + inner) != top + inner:
                continue
            for name in [*files, *(each for each in folders if os.path.islink(place + b"/" + each))]:
                if (path := inner + b"/" + name) not in written:
                    with suppress(IsADirectoryError, NotADirectoryError, FileExistsError):
                        os.makedirs(top + inner, exist_ok=True)
                        os.replace(self._aside + path, top + path)
