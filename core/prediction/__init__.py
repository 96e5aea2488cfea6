"""What comes next: for a trip or a session, from the others that came the same way."""
