"""The review page: its ES modules and styles, and the one HTML file that is made of them."""
