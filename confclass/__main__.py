"""`python -m confclass`."""

from confclass.cli import main

if __name__ == "__main__":
    main()
