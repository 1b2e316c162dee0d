import sys

from rmtjax.cli import main

sys.exit(main())
