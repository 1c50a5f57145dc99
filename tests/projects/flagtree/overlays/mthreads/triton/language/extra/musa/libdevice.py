NAME = "musa"
