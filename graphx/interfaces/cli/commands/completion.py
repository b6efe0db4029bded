import click
from click.shell_completion import get_completion_class

from graphx.interfaces.cli import options, output


@click.command(
    "completion",
    epilog=options.examples(
        'eval "$(graphx completion bash)"    # in ~/.bashrc',
        'eval "$(graphx completion zsh)"     # in ~/.zshrc',
        "graphx completion fish > ~/.config/fish/completions/graphx.fish",
    ),
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that completes commands, run ids, node paths, workflow names and inputs."""
    completion = get_completion_class(shell)
    assert completion
    root = click.get_current_context().find_root().command
    output.write(completion(root, {}, "graphx", "_GRAPHX_COMPLETE").source())
