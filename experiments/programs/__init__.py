"""The labs' loop on a whole program: profile, estimate, tune and grade it."""
