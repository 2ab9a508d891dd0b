"""The loop in the app: what to label next, training from the page, and which model is in use."""
