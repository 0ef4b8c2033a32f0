"""`segmill explain` for spark-submit. It takes the same arguments."""

import sys

from segmill.cli.main import main

if __name__ == "__main__":
    main(["explain", *sys.argv[1:]])
