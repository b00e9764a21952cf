"""`python -m alcie`."""

from alcie.cli import main

main()
