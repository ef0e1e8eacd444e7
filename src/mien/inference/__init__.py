"""A trained model: train, predict, score, save and load."""
