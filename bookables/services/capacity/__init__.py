"""What is free, and what would fit instead of a refused request."""
