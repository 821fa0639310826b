"""The public calls. They resolve names and paths into objects, and hand those to lower floors."""
