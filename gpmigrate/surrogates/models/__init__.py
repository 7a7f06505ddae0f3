"""One file for each model but `auto`. The registry names them."""
