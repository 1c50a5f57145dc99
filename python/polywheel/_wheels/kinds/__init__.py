"""One module for each way in which the files of a wheel are found."""
