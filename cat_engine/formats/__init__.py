"""Files in and out. Every table is read by `reading`, and every file is written by `files`."""
