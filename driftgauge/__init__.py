"""What people call: the Python API and the command."""
