"""What each column of a data set is, and which part it plays."""
