"""Pointing the files that were copied to a worktree at that worktree."""

import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from glob import escape, glob

from graphx.adapters.host.workspace.disk import read_if_present, write_file
from graphx.adapters.host.workspace.site_hook import is_within
from graphx.adapters.host.workspace.twins import Twins, own_folder, runnable, text_of
from graphx.adapters.host.workspace.venvs import LAYERS, check_hook, is_editable_hook

# Larger text files are data or logs.
_LARGEST_REWRITTEN = 64 * 1024 * 1024
# Meson keeps its directories in this binary file, and builds those whatever its text files say.
_MESON_STATE = "/meson-private/coredata.dat"


def repoint_copies(twins: Twins, copies: Mapping[str, str], *, strict: bool) -> None:
    """`copies` has the original of each copy. What cannot be repointed is refused if `strict`, or cut."""
    for path, original in copies.items():
        if os.path.islink(path):
            _repoint_link(twins, path, original, strict)
        elif _may_name_a_checkout(path[len(twins.root) :]) and os.path.getsize(path) <= _LARGEST_REWRITTEN:
            text = text_of(path)
            if strict and "/site-packages/" in path:
                check_hook(twins, original, text)
            if (repointed := twins.repointed(text)) != text:
                _rewrite(path, runnable(repointed, twins.root))
    for path, original in copies.items():
        build = original.removesuffix(_MESON_STATE)
        if build != original and os.fsencode(build) in read_if_present(os.fsencode(path)):
            if strict:
                fix = "leave it out of `copy`, and run `meson setup` in the worktree"
                raise twins.refusal("a copy of Meson's build directory", build, fix)
            shutil.rmtree(path.removesuffix(_MESON_STATE))
            twins.note_cut(build)


def inherit_layers(twins: Twins, sibling: str) -> dict[str, str]:
    """Copy what another worktree installed over the user's environments. Returns each copy's original."""
    old, new = own_folder(sibling) + LAYERS, twins.folder + LAYERS
    if not os.path.isdir(old):
        return {}
    shutil.copytree(old, new, symlinks=True)
    paths = (f"{folder}/{name}" for folder, _, names in os.walk(new) for name in names)
    return {path: old + path[len(new) :] for path in paths}


def check_links(twins: Twins, links: Iterable[str]) -> None:
    """Refuse a link of the revision that leads to the user's files. To repoint it would be an edit."""
    for link in links:
        if is_within(_target(link), twins.root):
            continue
        if target := next(filter(twins.is_code, (_target(link), os.path.realpath(link))), None):
            name = link[len(twins.root) + 1 :]
            raise twins.refusal(
                f"the link {name}", target, "make it a relative link, or ignore it and `copy` it"
            )


def is_plain_package_file(path: str) -> bool:
    """Whether it is part of an installed package, and a copy of it is the same in any checkout."""
    return ("/node_modules/" in path or "/site-packages/" in path) and not _may_name_a_checkout(path)


def _may_name_a_checkout(path: str) -> bool:
    """Installed packages are many, and only what the installer wrote for them knows where they are."""
    if path.endswith(".pyc"):
        return False
    _, among_packages, inner = path.rpartition("/site-packages/")
    if among_packages:
        return is_editable_hook(inner) if "/" not in inner else inner.endswith(".dist-info/direct_url.json")
    _, among_packages, inner = path.rpartition("/node_modules/")
    return not among_packages or inner.startswith(".")


def _target(link: str) -> str:
    """Where one link leads. A link that is there in turn is not followed."""
    folder, name = os.path.split(os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link))))
    return os.path.join(os.path.realpath(folder), name)


def _repoint_link(twins: Twins, link: str, original: str, strict: bool) -> None:
    written = os.readlink(link)
    if not os.path.isabs(written) and is_within(os.path.normpath(f"{link}/../{written}"), twins.root):
        return
    # A relative link out of the checkout would lead elsewhere from here.
    target = _target(original)
    if twins.inner(target) is None and twins.inner(os.path.realpath(target)) is not None:
        target = os.path.realpath(target)
    # After `ln -s CHECKOUT/data`, the worktree's `data` is this very link, and must not point at itself.
    if twins.is_left_behind(target) or is_within(twins.of(target) or "", link):
        is_code = twins.is_code(os.path.realpath(target)) or _links_to_code(twins, target)
        if strict and (is_code or not twins.is_dependency(target)):
            raise twins.refusal(f"the link {original}", target, twins.copy_fix(target))
        if not is_code:
            return
        twins.note_cut(target)
    if (inner := twins.inner(target)) is not None:
        target = twins.root + inner
    elif os.path.isabs(written):
        return
    os.unlink(link)
    os.symlink(target, link)


def _links_to_code(twins: Twins, folder: str) -> bool:
    """Whether installed packages include the project's own, as in an npm workspace."""
    paths = (path for pattern in ("/*", "/@*/*") for path in glob(escape(folder) + pattern))
    return any(twins.is_code(os.path.realpath(path)) for path in paths if os.path.islink(path))


def _rewrite(path: str, text: str) -> None:
    """Keeps the file's time, by which build tools tell what is out of date."""
    status = os.stat(path)
    os.chmod(path, stat.S_IWUSR)
    write_file(path, os.fsencode(text))
    os.chmod(path, stat.S_IMODE(status.st_mode))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    if path.endswith(".py"):
        # So does Python, which would go on using the old bytecode if the size is the same too.
        folder, name = os.path.split(path.removesuffix(".py"))
        for compiled in glob(escape(f"{folder}/__pycache__/{name}.") + "*.pyc"):
            os.unlink(compiled)
