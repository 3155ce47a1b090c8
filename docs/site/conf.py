"""Sphinx's settings. build.py gathers the pages, and runs it."""

project = html_title = "minifuser"
extensions = ["myst_nb"]

myst_heading_anchors = 4  # Links name a heading as they do on GitHub.
highlight_language = "text"
smartquotes = False  # It would turn the two hyphens of a flag into a dash.

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_show_tb = True  # An error in a lesson is a warning, and any warning fails the build.
nb_execution_timeout = 600  # Seconds, for one cell.
nb_merge_streams = True
nb_code_prompt_show = "Show the output"
nb_code_prompt_hide = "Hide the output"

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_js_files = ["site.js"]
html_copy_source = False
html_show_copyright = False
