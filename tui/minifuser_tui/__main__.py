from minifuser_tui.cli import app

app(prog_name="minifuser")
