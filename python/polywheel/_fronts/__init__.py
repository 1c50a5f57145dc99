"""What the public modules share. Only this package and they print or exit."""
