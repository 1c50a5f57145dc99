"""Facts about torch and Paddle, and the flags that follow from them."""
