"""What tries are worth: the `odds` that a ladder goes by, and the `experience` behind them."""
