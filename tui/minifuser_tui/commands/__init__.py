"""What each command does. cli.py has their arguments and help."""
