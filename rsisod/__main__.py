"""`python -m rsisod`."""

from rsisod.cli import main

if __name__ == "__main__":
    main()
