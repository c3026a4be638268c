"""`python -m housecall`."""

from housecall.cli.main import main

main()
