"""What the models trained by gradient descent share."""
