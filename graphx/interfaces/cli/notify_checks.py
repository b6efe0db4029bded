"""What `graphx doctor` says about `[notify]`. It sends nothing, and shows neither a URL nor a script."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from importlib.util import find_spec
from shlex import quote

from graphx.adapters.files.settings import Notify, read_settings
from graphx.adapters.host.notifying import NO_APPRISE, log_of, service_for
from graphx.protocol.findings import Finding


def check_notify(home: str) -> Iterator[Finding]:
    settings = f"{home}/config.toml"
    found = read_settings(home)
    notify = found.notify
    if found.slip:
        yield Finding("settings", found.slip.cause, found.slip.fix)
    if notify.command:
        yield _command(notify, home)
    if notify.urls and not find_spec("apprise"):
        yield Finding("notify", f"`urls` is set, and {NO_APPRISE}", "install GraphX's `notify` extra")
    elif notify.urls:
        yield from map(_url, range(len(notify.urls)), notify.urls, strict=False)
    if notify.urls and os.stat(settings).st_mode & 0o077 and os.stat(home).st_mode & 0o011:
        yield Finding("notify", f"others can read the URLs in {settings}", f"chmod 600 {quote(settings)}")
    if (notify.command or notify.urls) and os.path.isfile(log := log_of(home)):
        with open(log, errors="replace") as file:
            for last in file.readlines()[-1:]:
                fix = f"mend that, and then: rm {quote(log)}"
                yield Finding("notify", f"a notification has failed: {last.strip()}", fix)


def _command(notify: Notify, home: str) -> Finding:
    if isinstance(notify.command, str):
        if subprocess.run(["/bin/sh", "-n"], input=notify.command.encode(), capture_output=True).returncode:
            return Finding("notify", "`command` is not valid in sh", "mend its quotes and syntax")
        return Finding("notify", "`command` is a script for sh")
    name = notify.command[0]
    if program := shutil.which(os.path.join(home, name) if "/" in name else name):
        return Finding("notify", f"`command` runs {program}")
    return Finding("notify", f"`command` runs {name}, which is not found", "install it, or give its path")


def _url(index: int, url: str) -> Finding:
    if (service := service_for(url)) is None:
        return Finding("notify", f"Apprise cannot use urls[{index}]", "see Apprise's docs for its service")
    return Finding("notify", f"urls[{index}] goes to {service.service_name}")
