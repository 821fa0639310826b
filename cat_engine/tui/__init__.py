"""Taking a test in a terminal.

A `Proctor` turns a stored session into one `Page` at a time. `app` draws pages with Textual and
`plain` prints them; neither sees a session or a key.
"""
