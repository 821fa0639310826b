"""Taking a test in a terminal.

A `Proctor` runs the flow of `delivery/` on a stored session. `app` draws pages with Textual and
`plain` prints them; neither sees a session or a key.
"""
