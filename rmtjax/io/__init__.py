"""Tables read from files as people save them, and results written for other programs."""

from rmtjax.io.files import read_table as read_table
from rmtjax.io.question import Question as Question
from rmtjax.io.table import ReadOptions as ReadOptions
from rmtjax.io.table import Table as Table
