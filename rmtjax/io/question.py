"""What only the user can tell about a file."""

import shlex
from typing import Any, NamedTuple


class Answer(NamedTuple):
    """A case in plain words, and the options that go with it. None is a value to be filled in."""

    case: str
    options: dict[str, Any]

    def flags(self) -> str:
        words = []
        for name, value in self.options.items():
            for each in value if isinstance(value, list) else [value]:
                words.append("--" + name.replace("_", "-"))
                if each is not True:
                    words.append("..." if each is None else shlex.quote(str(each)))
        return " ".join(words)


class Question(ValueError):
    """The file has more than one reading, and the result would depend on which.

    The message ends with the command's flags. The page shows `text`, and `answers` as controls.
    """

    def __init__(self, text: str, *answers: Answer) -> None:
        super().__init__(text, *answers)
        self.text, self.answers = text, answers

    def __str__(self) -> str:
        cases = "; if ".join(f"{answer.case}, pass {answer.flags()}" for answer in self.answers)
        return f"{self.text} If {cases}"
