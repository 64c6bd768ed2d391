"""What the one-off commands do, apart from their arguments and printing."""
