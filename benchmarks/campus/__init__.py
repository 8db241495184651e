"""A whole site under load, through the real `bookables serve`."""
