"""Tables, notes and progress for a terminal."""
