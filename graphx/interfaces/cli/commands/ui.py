import contextlib
import threading
import webbrowser

import click

from graphx.interfaces.cli import options, output


@click.command("ui", epilog=options.examples("graphx ui", "graphx ui --port 8420 --no-open"))
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="The default is a free one."
)
@click.option("--no-open", is_flag=True, help="Only print the address; open no browser.")
@options.json_option
def command(port: int, no_open: bool, as_json: bool) -> None:
    """Serve a web page of runs on 127.0.0.1, until Ctrl-C.

    The address that it prints holds a token. Whoever has it can read every run and decide for you. Runs go on
    when the page is stopped.
    """
    from graphx.interfaces.web.server import Site

    services = options.open_services()
    # A store that cannot be opened is reported here, not in the browser.
    with services.store.read():
        site = Site(services, port)
    if as_json:
        output.print_json({"url": site.url})
    else:
        output.say(site.url)
        output.note("Serving the GraphX page. Ctrl-C stops it; runs go on.")
    if not no_open:
        # A browser that runs in the terminal does not return.
        threading.Thread(target=webbrowser.open, args=(site.invitation,), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        site.serve()
