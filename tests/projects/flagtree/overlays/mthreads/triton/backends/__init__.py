DRIVER = "musa"
