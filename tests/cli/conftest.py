import pytest

from rmtjax.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(line.split())
        printed = capsys.readouterr()
        assert (status, printed.err) == (0, "")
        return printed.out

    return run


@pytest.fixture
def refusal(capsys, run):
    """Runs a command line that must fail, and gives its one line of complaint."""

    def refusal(line):
        assert main(line.split()) != 0
        printed = capsys.readouterr()
        assert (printed.out, printed.err.count("\n")) == ("", 1)
        return printed.err

    return refusal
