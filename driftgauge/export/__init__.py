"""Bringing what is in force back into the files that live in git."""
