"""The `rmtjax` command."""

from rmtjax.cli.app import main as main
