"""Works out which seats are free, and what would fit instead of a refused request."""
