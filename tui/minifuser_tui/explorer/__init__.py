"""`minifuser explore`. It shows a `Compilation`, and works nothing out for itself."""
