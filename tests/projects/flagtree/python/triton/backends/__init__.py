DRIVER = "none"
