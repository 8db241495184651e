"""What the tests share: sites to run against, and the servers behind them."""
