"""What is known about a model and its data, apart from its predictions."""
