"""A host that is no process of its own, for tests that neither kill it nor test how it starts."""

import threading

from graphx.application.host import host


def host_on_a_thread(local, run):
    """Do what a detached host does. The run has its host when this returns."""
    arguments = (local.services, run, local.services.hosts.claim(run))
    thread = threading.Thread(target=host, args=arguments, kwargs={"patient": True}, daemon=True)
    thread.start()
    return thread
